fn main() -> std::process::ExitCode {
    agent_fix::entry::cli::main()
}
