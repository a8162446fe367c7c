"""Prints the name of the user that the Databricks SDK signs in as.

Usage: databricks_me.py AUTHORITY

The SDK has no variable for Entra's address, so this gives it one. All else comes from the environment.
"""

import dataclasses
import sys

from databricks.sdk import WorkspaceClient, environments
from databricks.sdk.config import Config

azure = dataclasses.replace(environments.ENVIRONMENTS["PUBLIC"], active_directory_endpoint=sys.argv[1])
environment = environments.DatabricksEnvironment(
    environments.Cloud.AZURE, ".azuredatabricks.net", environments.ARM_DATABRICKS_RESOURCE_ID, azure
)
print(WorkspaceClient(config=Config(databricks_environment=environment)).current_user.me().user_name)
