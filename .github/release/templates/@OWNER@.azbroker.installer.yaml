PackageIdentifier: @OWNER@.azbroker
PackageVersion: "@VERSION@"
InstallerType: zip
NestedInstallerType: portable
NestedInstallerFiles:
  - RelativeFilePath: azbroker.exe
    PortableCommandAlias: azbroker
Installers:
  - Architecture: x64
    InstallerUrl: @RELEASE@/azbroker-x86_64-pc-windows-msvc.zip
    InstallerSha256: "@x86_64-pc-windows-msvc@"
  - Architecture: arm64
    InstallerUrl: @RELEASE@/azbroker-aarch64-pc-windows-msvc.zip
    InstallerSha256: "@aarch64-pc-windows-msvc@"
ManifestType: installer
ManifestVersion: 1.10.0
