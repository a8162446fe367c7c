class Azbroker < Formula
  desc "Azure token endpoint on loopback for Terraform, Pulumi and other tools"
  homepage "@REPOSITORY@"
  version "@VERSION@"
  license "@LICENSE@"

  on_macos do
    on_arm do
      url "@RELEASE@/azbroker-aarch64-apple-darwin.tar.gz"
      sha256 "@aarch64-apple-darwin@"
    end
    on_intel do
      url "@RELEASE@/azbroker-x86_64-apple-darwin.tar.gz"
      sha256 "@x86_64-apple-darwin@"
    end
  end

  on_linux do
    on_arm do
      url "@RELEASE@/azbroker-aarch64-unknown-linux-gnu.tar.gz"
      sha256 "@aarch64-unknown-linux-gnu@"
    end
    on_intel do
      url "@RELEASE@/azbroker-x86_64-unknown-linux-gnu.tar.gz"
      sha256 "@x86_64-unknown-linux-gnu@"
    end
  end

  def install
    bin.install "azbroker"
    doc.install "README.md", "CHANGELOG.md", "docs"
    generate_completions_from_executable(bin/"azbroker", "completions")
  end

  test do
    assert_match "emulator", shell_output("#{bin}/azbroker whoami --source emulator")
  end
end
