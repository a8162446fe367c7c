"""Lets Ansible's Azure collection reach the mock ARM. The az library no longer has the function that it calls for a URL."""

import copy

from azure.cli.core import cloud


def cloud_at(url):
    mock = copy.deepcopy(cloud.AZURE_PUBLIC_CLOUD)
    mock.endpoints.resource_manager = url + "/"
    return mock


cloud.get_cloud_from_metadata_endpoint = cloud_at
