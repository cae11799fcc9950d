fn main() -> std::process::ExitCode {
    vlaprof::main()
}
