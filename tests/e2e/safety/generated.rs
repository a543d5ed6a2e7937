//! Exit sites are right for whatever compilers make of random functions.

mod host {
    use std::fmt::Write;
    use std::process::Command;

    use fastrand::Rng;

    use crate::support::*;

    /// Their first argument is an output. The other functions are traced with `--probe`.
    const WITH_OUTPUT: [&str; 4] =
        ["aclrtMalloc", "aclrtMallocCached", "aclrtMallocHost", "aclrtMallocAlign32"];
    const PLAIN: usize = 20;
    const CALLS_EACH: usize = 12;

    const LIBRARY_START: &str = r#"
        #include <alloca.h>
        #include <stdlib.h>
        #include <time.h>
        #define API extern "C" __attribute__((noinline))
        #define LOCAL static __attribute__((noinline))
        typedef unsigned long word;
        word last_wait;
        static volatile word sink;
        static thread_local word last_error;
        LOCAL word mix(word x) { sink = x; return x * 0x9e3779b97f4a7c15 >> 7; }
        LOCAL void store(word *into, word x) { *into = x; }
        LOCAL word fail_some(word x) { if (x % 3 == 0) throw (int)x; return x + 1; }
        LOCAL void wait() { timespec now; clock_gettime(CLOCK_MONOTONIC, &now); last_wait = now.tv_sec * 1000000000 + now.tv_nsec; }
    "#;

    /// Says what each call gave, and when it last did something that must lie within its time.
    const PROGRAM: &str = r#"
        #include <dlfcn.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            void *library = dlopen(argv[1], RTLD_NOW);
            unsigned long *last_wait = dlsym(library, "last_wait"), output;
            puts("ready"), fflush(stdout), getchar();
            for (int name = 3; name < argc; name++)
                for (int call = 0; call < atoi(argv[2]); call++) {
                    unsigned long (*function)(void *, unsigned long) = dlsym(library, argv[name]);
                    output = 1, *last_wait = 0;
                    unsigned long result = function(&output, call < 4 ? call : random());
                    printf("{\"name\":\"%s\",\"result\":%lu,\"output\":\"%#lx\",\"waited\":%lu}\n",
                           argv[name], result, output, *last_wait);
                }
        }
    "#;

    struct Generator {
        random: Rng,
        /// The functions so far, which later ones may call.
        earlier: Vec<String>,
    }

    impl Generator {
        fn value(&mut self) -> String {
            let constant = self.random.u32(..600);
            match self.random.u8(..9) {
                0 | 1 => "0".into(),
                2 => constant.to_string(),
                3 => "x".into(),
                4 => format!("x + {constant}"),
                5 => format!("(x ^ y) % {}", constant + 1),
                6 => "y".into(),
                7 => "mix(x)".into(),
                _ => self
                    .random
                    .choice(&self.earlier)
                    .map_or("x > y".into(), |name| format!("{name}(out, y)")),
            }
        }

        fn condition(&mut self) -> String {
            let comparisons =
                ["x & 1", "x % 3", "x > y", "(long)(x - y) < 0", "(int)x >= 2", "!y", "mix(x) & 4"];
            let comparison = self.random.choice(comparisons).unwrap();
            if self.random.bool() {
                comparison.into()
            } else {
                format!("__builtin_expect(!!({comparison}), 0)")
            }
        }

        fn block(&mut self, depth: u32) -> String {
            (0..self.random.u8(1..4)).map(|_| self.statement(depth) + " ").collect()
        }

        fn statement(&mut self, depth: u32) -> String {
            let (value, condition, inner) =
                (self.value(), self.condition(), depth.saturating_sub(1));
            match self.random.u8(..if depth == 0 { 9 } else { 15 }) {
                0 => format!("y = {value};"),
                1 => format!("if ({condition}) return {value};"),
                2 => "wait();".into(),
                3 => "*out = x | 2;".into(),
                4 => "store(out, y | 2);".into(),
                5 => format!("last_error += {value};"),
                6 => "{ word local[3] = {x}; store(local + x % 3, y); y = local[1]; }".into(),
                7 => "store((word *)alloca(x % 64 + 8), x);".into(),
                8 => "if (sink == 0xdead0000dead) abort();".into(),
                9 | 10 => format!(
                    "if ({condition}) {{ {} }} else {{ {} }}",
                    self.block(inner),
                    self.block(inner)
                ),
                11 => format!("for (word turn = x % 4; turn--;) {{ {} }}", self.block(inner)),
                12 => format!(
                    "try {{ y = fail_some(x); }} catch (int thrown) {{ {} return thrown; }}",
                    self.block(inner)
                ),
                _ => {
                    let selector =
                        self.random.choice(["x % 9", "x & 7", "(unsigned char)y"]).unwrap();
                    let mut cases = String::new();
                    for case in 0..self.random.u8(5..9) {
                        let end = if self.random.bool() {
                            "break;".into()
                        } else {
                            format!("return {};", self.value())
                        };
                        write!(cases, "case {case}: {{ {} }} {end} ", self.block(0)).unwrap();
                    }
                    format!("switch ({selector}) {{ {cases}}}")
                }
            }
        }

        /// The salt keeps compilers from merging two functions into one.
        fn function(&mut self, linkage: &str, result: &str, name: &str) -> String {
            let (salt, body, last) = (self.earlier.len() + 1, self.block(2), self.value());
            self.earlier.push(name.to_owned());
            format!(
                "{linkage} {result} {name}(word *out, word x) {{ word y = x * {salt}; sink = {salt}; {body} return {last}; }}\n"
            )
        }
    }

    /// The bits of `variant` choose the compiler and its flags.
    fn check(variant: u64, seed: u64) {
        let mut generator =
            Generator { random: Rng::with_seed(seed << 8 | variant), earlier: Vec::new() };
        let plain = Vec::from_iter((0..PLAIN).map(|index| format!("plain{index}")));
        let mut source = LIBRARY_START.to_owned();
        for name in plain.iter().map(String::as_str).chain(WITH_OUTPUT) {
            source += &generator.function("LOCAL", "word", &format!("under_{name}"));
            source += &generator.function(
                "API",
                if name.starts_with("acl") { "int" } else { "word" },
                name,
            );
        }
        let choose = |bit: u64, without, with| if variant >> bit & 1 == 0 { without } else { with };
        let compiler = choose(0, "g++", "clang++-22");
        let flags = [
            &format!("-O{}", variant >> 1 & 3),
            choose(3, "-fomit-frame-pointer", "-fno-omit-frame-pointer"),
            choose(4, "-fno-stack-protector", "-fstack-protector-all"),
            choose(5, "-fcf-protection=none", "-fcf-protection=full"),
        ];
        println!("seed {seed}, variant {variant}: {compiler} {flags:?}");

        let mut folder = tempdir().unwrap();
        // What fails is left there to be looked at.
        folder.disable_cleanup(true);
        println!("in {}", folder.path().display());
        let [library, program] =
            ["libgenerated.so", "program"].map(|name| folder.path().join(name));
        for (compiler, file, source, flags, output) in [
            (
                compiler,
                "library.cpp",
                &*source,
                &[&flags[..], &["-shared", "-fPIC"]].concat(),
                &library,
            ),
            ("gcc", "program.c", PROGRAM, &vec![], &program),
        ] {
            std::fs::write(folder.path().join(file), source).unwrap();
            text(
                Command::new(compiler)
                    .args(flags)
                    .args(["-w", file, "-o"])
                    .arg(output)
                    .current_dir(folder.path()),
            );
        }
        let probes =
            Vec::from_iter(plain.iter().map(|name| format!("libgenerated.so:{name}"))).join(",");
        let mut workload = Command::new(program);
        workload.arg(library).arg(CALLS_EACH.to_string()).args(&plain).args(WITH_OUTPUT);
        assert_as_the_caller_saw(&trace_both_ways(&mut workload, &["--probe", &probes]));
        folder.disable_cleanup(false);
    }

    fn assert_as_the_caller_saw(trace: &Trace) {
        let records = trace.records();
        let calls = select(&records, json!({"type": "call", "parent_id": null}));
        for (call, own) in calls.iter().zip(&trace.answers) {
            let (has_output, result) = (call["domain"] == "acl", number(&own["result"]));
            let expected = if has_output { json!(result as i32) } else { json!(result) };
            assert_fields(call, json!({"name": own["name"], "result": expected}));
            assert!(number(&own["waited"]) <= number(&call["end_ns"]), "{call} ended before {own}");
            if has_output && result as i32 == 0 {
                assert_eq!(call["args"]["address"], own["output"], "{call}");
            }
        }
        assert_eq!(calls.len(), trace.answers.len());
    }

    /// Each compiler at each level, and each other flag on and off.
    #[test]
    fn some_variants() {
        (0..8).for_each(|index| check(index | (index * 3 % 8) << 3, 1));
    }

    mod full {
        #[test]
        fn every_variant() {
            (0..64).for_each(|variant| super::check(variant, 2));
        }
    }
}
