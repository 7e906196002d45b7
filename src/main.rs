fn main() -> std::process::ExitCode {
    agent_fix::cli::main()
}
