PackageIdentifier: @OWNER@.azbroker
PackageVersion: "@VERSION@"
DefaultLocale: en-US
ManifestType: version
ManifestVersion: 1.10.0
