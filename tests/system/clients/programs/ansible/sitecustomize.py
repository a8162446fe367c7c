"""Lets Ansible's Azure collection reach the mock cloud, which it looks up by URL or by az's name for it.

The az library no longer has the function that the collection calls for a URL.
"""

import copy
import os

from azure.cli.core import cloud

mock = copy.deepcopy(cloud.AZURE_PUBLIC_CLOUD)
mock.name = "Mock"
mock.endpoints.resource_manager = os.environ["MOCK_ARM_URL"] + "/"
mock.endpoints.active_directory = os.environ["MOCK_ENTRA_URL"]

cloud.MOCK_CLOUD = mock
cloud.get_cloud_from_metadata_endpoint = lambda _url: mock
