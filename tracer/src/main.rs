fn main() -> std::process::ExitCode {
    npu_trace::main()
}
