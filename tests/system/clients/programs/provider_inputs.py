"""Prints the inputs that Pulumi would store for each Azure provider given no arguments."""

import json

import pulumi
import pulumi_azure
import pulumi_azure_native
import pulumi_azuread

inputs = {}


class Recorder(pulumi.runtime.Mocks):
    def new_resource(self, args):
        inputs[args.typ.removeprefix("pulumi:providers:")] = args.inputs
        return args.name, args.inputs

    def call(self, args):
        raise AssertionError(f"unexpected call of {args.token}")


@pulumi.runtime.test
def register_providers():
    packages = [pulumi_azure_native, pulumi_azure, pulumi_azuread]
    return pulumi.Output.all(*(package.Provider("bare").urn for package in packages))


pulumi.runtime.set_mocks(Recorder())
register_providers()
print(json.dumps(inputs, sort_keys=True))
