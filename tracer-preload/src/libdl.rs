//! What the helper is linked against in place of libdl. It never runs.
//!
//! glibc 2.34 moved these functions into libc under a new version. Through this library they are
//! asked for without a version, which every glibc can answer.
#![no_std]

#[unsafe(no_mangle)]
pub extern "C" fn dlopen() {}

#[unsafe(no_mangle)]
pub extern "C" fn dlsym() {}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
