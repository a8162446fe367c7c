# Installs azbroker @VERSION@ for this user, and changes no other file.
# Usage: install.ps1 [-To FOLDER] [-From URL]      The default folder is ~\.local\bin.
# The braces make a copy that was cut off in its download a syntax error, so that none of it runs.
& {
    param(
        [string] $To = [IO.Path]::Combine($HOME, '.local', 'bin'),
        [string] $From = '@RELEASE@'
    )
    $ErrorActionPreference = 'Stop'
    # Windows PowerShell downloads many times faster with no progress bar.
    $ProgressPreference = 'SilentlyContinue'

    $isArm = 'ARM64' -in $env:PROCESSOR_ARCHITECTURE, $env:PROCESSOR_ARCHITEW6432
    $target, $sum = if ($isArm) {
        'aarch64-pc-windows-msvc', '@aarch64-pc-windows-msvc@'
    } else {
        'x86_64-pc-windows-msvc', '@x86_64-pc-windows-msvc@'
    }

    $folder = $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($To)
    $work = [IO.Directory]::CreateDirectory([IO.Path]::Combine($folder, ".azbroker.$PID")).FullName
    try {
        $url = "$From/azbroker-$target.zip"
        $bytes = (Invoke-WebRequest -UseBasicParsing -TimeoutSec 600 -Uri $url).RawContentStream.ToArray()
        if ((Get-FileHash -Algorithm SHA256 -InputStream ([IO.MemoryStream]::new($bytes))).Hash -ne $sum) {
            throw "$url is not the file that was released, so nothing was installed. Run this again, on a network that you trust."
        }
        Add-Type -AssemblyName System.IO.Compression, System.IO.Compression.FileSystem
        $archive = [IO.Compression.ZipArchive]::new([IO.MemoryStream]::new($bytes))
        $new, $program = [IO.Path]::Combine($work, 'azbroker.exe'), [IO.Path]::Combine($folder, 'azbroker.exe')
        [IO.Compression.ZipFileExtensions]::ExtractToFile($archive.GetEntry('azbroker.exe'), $new)

        # A program that is running can be renamed, but not replaced or deleted.
        $old = "$program.old-$PID"
        if ([IO.File]::Exists($program)) { [IO.File]::Move($program, $old) }
        [IO.File]::Move($new, $program)
        Get-ChildItem -LiteralPath $folder -Filter 'azbroker.exe.old-*' | Remove-Item -ErrorAction SilentlyContinue
    } finally {
        [IO.Directory]::Delete($work, $true)
    }

    Write-Host "azbroker: installed version @VERSION@ as $program"
    if ($folder -notin ($env:PATH -split [IO.Path]::PathSeparator)) {
        Write-Host "azbroker: notice: add $folder to your Path, so that your shell finds it"
    }
} @args
