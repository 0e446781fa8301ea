fn main() -> std::process::ExitCode {
    skillgate::platform::process::run_main(skillgate::cli::run)
}
