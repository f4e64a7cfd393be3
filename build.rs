//! Refuses unsupported targets, picks the stack-switching back end, and notices a sanitizer.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!(r#"cargo::rustc-check-cfg=cfg(switch, values("corosensei", "x86_64", "aarch64"))"#);

    println!("cargo::rustc-check-cfg=cfg(address_sanitizer)");
    if env::var("CARGO_CFG_SANITIZE").is_ok_and(|sanitizers| sanitizers.contains("address")) {
        println!("cargo::rustc-cfg=address_sanitizer");
    }

    let arch = variable("CARGO_CFG_TARGET_ARCH");
    let supported = variable("CARGO_CFG_TARGET_OS") == "linux"
        && matches!(arch.as_str(), "x86_64" | "aarch64")
        && variable("CARGO_CFG_TARGET_POINTER_WIDTH") == "64";
    if !supported {
        let target = variable("TARGET");
        println!("cargo::error=goro runs only on 64-bit Linux, x86_64 or aarch64, not on {target}");
        return;
    }

    let back_end = match env::var_os("CARGO_FEATURE_ASM_SWITCH") {
        Some(_) => arch.as_str(),
        None => "corosensei",
    };
    println!(r#"cargo::rustc-cfg=switch="{back_end}""#);
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name} for build scripts"))
}
