fn main() -> std::process::ExitCode {
    azbroker::run()
}
