"""Runs stack operations through Pulumi's Automation API.

Usage: automation.py FOLDER STACK OPERATION...
"""

import sys

from pulumi import automation

folder, name, *operations = sys.argv[1:]
stack = automation.select_stack(name, work_dir=folder)
for operation in operations:
    print(operation, getattr(stack, operation)().summary.result, flush=True)
