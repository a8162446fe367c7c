"""Prints a token from one of the Python SDK's credentials.

Usage: get_token.py default|managed-identity|cli sync|async SCOPE
"""

import asyncio
import sys

import azure.identity
import azure.identity.aio

CREDENTIALS = {
    "default": "DefaultAzureCredential",
    "managed-identity": "ManagedIdentityCredential",
    "cli": "AzureCliCredential",
}


async def fetch_async(name: str, scope: str) -> str:
    async with getattr(azure.identity.aio, name)() as credential:
        return str((await credential.get_token(scope)).token)


def main() -> None:
    kind, style, scope = sys.argv[1:]
    if style == "async":
        print(asyncio.run(fetch_async(CREDENTIALS[kind], scope)))
    else:
        print(getattr(azure.identity, CREDENTIALS[kind])().get_token(scope).token)


main()
