version: 2
updates:
  - package-ecosystem: cargo
    directories: [/, /tests/fuzz]
    schedule:
      interval: weekly
    # A bad release is usually withdrawn within days. Security updates do not wait.
    cooldown:
      default-days: 7
    groups:
      compatible:
        update-types: [minor, patch]

  - package-ecosystem: github-actions
    directory: /
    schedule:
      interval: monthly
    groups:
      actions:
        patterns: ["*"]

  - package-ecosystem: docker
    directory: /docker
    schedule:
      interval: monthly
