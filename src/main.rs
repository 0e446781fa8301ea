fn main() -> std::process::ExitCode {
    skillgate::cli::run()
}
