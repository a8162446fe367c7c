"""Stands in for Pulumi's azure-native and azuread plugins, which no package registry holds.

Usage: pulumi_provider.py PACKAGE

Like the real plugins, it takes each setting from the provider's inputs, and from the matching
ARM_* variable only if the input is absent. The sign-in itself is left to real code:

- azure-native signs in through azure-identity, and manages resource groups in ARM.
- azuread has the real terraform-provider-azuread sign in and call Graph, once for each operation.

MOCK_IMDS_URL replaces the metadata address, so that no default leads to the real one.
"""

import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf.empty_pb2 import Empty

SDK = Path(importlib.util.find_spec("pulumi").origin).parent
IMDS = os.environ["MOCK_IMDS_URL"]

# Importing the generated code as a package of its own skips the SDK's slow start.
sys.modules["protos"] = types.ModuleType("protos")
sys.modules["protos"].__path__ = [str(SDK / "runtime/proto")]
messages = importlib.import_module("protos.provider_pb2")
services = importlib.import_module("protos.provider_pb2_grpc")
PluginInfo = importlib.import_module("protos.plugin_pb2").PluginInfo


def snake_case(key):
    return re.sub("[A-Z]", r"_\g<0>", key).lower()


class AzureNative:
    def __init__(self, inputs):
        self.inputs = inputs
        self.subscription = self.setting("subscriptionId")
        self.credential = self.choose_credential()

    def setting(self, key):
        return self.inputs.get(key, os.environ.get("ARM_" + snake_case(key).upper()))

    def choose_credential(self):
        """Takes the first method that is configured. There is no fallback."""
        from azure import identity

        tenant, client = self.setting("tenantId"), self.setting("clientId")
        if secret := self.setting("clientSecret"):
            return identity.ClientSecretCredential(tenant, client, secret, disable_instance_discovery=True)
        if self.setting("useMsi") == "true":
            os.environ["AZURE_POD_IDENTITY_AUTHORITY_HOST"] = IMDS
            return identity.ManagedIdentityCredential(client_id=client)
        if self.subscription:
            return identity.AzureCliCredential(subscription=self.subscription, process_timeout=120)
        self.subscription = json.loads(run("az", "account", "show", "-o", "json"))["id"]
        return identity.AzureCliCredential(tenant_id=tenant or "", process_timeout=120)

    def send(self, method, name):
        import requests

        arm = "https://" + os.environ["ARM_METADATA_HOSTNAME"]
        token = self.credential.get_token(arm + "/.default").token
        reply = requests.request(
            method,
            f"{arm}/subscriptions/{self.subscription}/resourcegroups/{name}?api-version=2024-03-01",
            headers={"Authorization": "Bearer " + token},
            json={"location": "westeurope"} if method == "PUT" else None,
            timeout=240,
        )
        if not reply.ok:
            raise RuntimeError(f"ARM answered {reply.status_code}: {reply.text}")


class AzureAd:
    SETTINGS = ("clientId", "clientSecret", "msiEndpoint", "tenantId", "useCli", "useMsi")

    def __init__(self, inputs):
        self.settings = {snake_case(key): inputs[key] for key in self.SETTINGS if key in inputs}
        if not self.settings.get("msi_endpoint", os.environ.get("ARM_MSI_ENDPOINT")):
            self.settings["msi_endpoint"] = IMDS + "/metadata/identity/oauth2/token"

    def send(self, _method, _name):
        program = {"provider": {"azuread": self.settings}, "data": {"azuread_domains": {"all": {}}}}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "main.tf.json").write_text(json.dumps(program))
            run("terraform", "-chdir=" + folder, "plan")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout


class Provider(services.ResourceProviderServicer):
    def __init__(self, package):
        self.package = package
        self.client = None

    def GetPluginInfo(self, request, context):
        description = SDK.parent / f"pulumi_{self.package.replace('-', '_')}/pulumi-plugin.json"
        return PluginInfo(version=json.loads(description.read_text())["version"])

    def Configure(self, request, context):
        inputs = {key.split(":")[-1]: value for key, value in request.variables.items()}
        self.client = {"azure-native": AzureNative, "azuread": AzureAd}[self.package](inputs)
        return messages.ConfigureResponse()

    def Check(self, request, context):
        return messages.CheckResponse(inputs=request.news)

    def Diff(self, request, context):
        return messages.DiffResponse()

    CheckConfig = Check
    DiffConfig = Diff

    def Create(self, request, context):
        name = request.urn.split("::")[-1]
        self.client.send("PUT", name)
        return messages.CreateResponse(id=name, properties=request.properties)

    def Read(self, request, context):
        self.client.send("GET", request.id)
        return messages.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)

    def Update(self, request, context):
        self.client.send("PUT", request.id)
        return messages.UpdateResponse(properties=request.news)

    def Delete(self, request, context):
        self.client.send("DELETE", request.id)
        return Empty()

    def Cancel(self, request, context):
        return Empty()


# Pulumi lets the running step finish after Ctrl-C, and ends its plugins itself.
signal.signal(signal.SIGINT, signal.SIG_IGN)
server = grpc.server(ThreadPoolExecutor(4))
services.add_ResourceProviderServicer_to_server(Provider(sys.argv[1]), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(port, flush=True)
# Pulumi cannot end the plugin if it is killed itself.
parent = os.getppid()
while os.getppid() == parent:
    server.wait_for_termination(0.5)
os._exit(0)
