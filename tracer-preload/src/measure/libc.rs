//! What measuring needs of the C library, beyond what timing does.

use core::ffi::{CStr, c_char, c_void};
use core::fmt::{self, Arguments};

use super::text::Text;

const CLOSE_ON_EXEC: i32 = 0o2000000;

unsafe extern "C" {
    fn __errno_location() -> *mut i32;
    fn close(file: i32) -> i32;
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn free(memory: *mut c_char);
    fn getenv(name: *const c_char) -> *const c_char;
    fn malloc(bytes: usize) -> *mut c_char;
    fn mkdir(path: *const c_char, mode: u32) -> i32;
    fn open(path: *const c_char, flags: i32, ...) -> i32;
    fn read(file: i32, bytes: *mut u8, length: usize) -> isize;
    fn regcomp(compiled: *mut Pattern, source: *const c_char, flags: i32) -> i32;
    fn regexec(compiled: *const Pattern, text: *const c_char, _: usize, _: usize, _: i32) -> i32;
    fn strdup(text: *const c_char) -> *const c_char;
    fn strerror(code: i32) -> *const c_char;
    fn unlink(path: *const c_char) -> i32;
    fn write(file: i32, bytes: *const u8, length: usize) -> isize;
}

/// # Safety
/// `text` is null, or a C string that lives as long as the result.
pub unsafe fn borrow<'a>(text: *const c_char) -> Option<&'a str> {
    // SAFETY: passed on to the caller.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_str().ok())?
}

/// A copy that is followed by a zero byte. Programs that set their title overwrite the original.
pub fn variable(name: &CStr) -> Option<&'static str> {
    // SAFETY: the name is a C string, and so are the results that are not null.
    unsafe { getenv(name.as_ptr()).as_ref().and_then(|value| borrow(strdup(value))) }
}

/// Looks in a library that is loaded already. This takes the loader's lock, whose holder may be
/// waiting for one of ours in a constructor, so none of ours may be held.
///
/// # Safety
/// `F` is the type of a pointer to that function.
pub unsafe fn function<F>(library: &CStr, name: &CStr) -> Option<F> {
    const LAZY_AND_NO_LOAD: i32 = 1 | 4;
    // SAFETY: both are C strings, and a null address reads as `None`.
    unsafe {
        let library = dlopen(library.as_ptr(), LAZY_AND_NO_LOAD).as_mut()?;
        core::mem::transmute_copy(&dlsym(library, name.as_ptr()))
    }
}

#[derive(Clone, Copy)]
pub struct Demangler(unsafe extern "C" fn(*const c_char, usize, usize, usize) -> *mut c_char);

impl Demangler {
    /// That of the C++ library, which the HSA runtime brings along.
    pub fn find() -> Option<Self> {
        // SAFETY: that is its type.
        unsafe { function(c"libstdc++.so.6", c"__cxa_demangle") }.map(Self)
    }
}

/// A C string from `malloc`.
pub struct Owned(*mut c_char);

impl Owned {
    /// `fill` writes `length` bytes.
    pub fn filled(length: usize, fill: impl FnOnce(*mut u8)) -> Option<Self> {
        // SAFETY: there is room for the bytes and the zero after them.
        unsafe {
            let memory = malloc(length.checked_add(1)?);
            (!memory.is_null()).then(|| {
                memory.write_bytes(0, length.wrapping_add(1));
                fill(memory.cast());
                Self(memory)
            })
        }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: it is a C string for as long as we own it.
        unsafe { CStr::from_ptr(self.0) }.to_bytes()
    }

    pub fn strip_suffix(&mut self, suffix: &[u8]) {
        if let Some(rest) = self.bytes().strip_suffix(suffix) {
            // SAFETY: that position lies within the string.
            unsafe { self.0.add(rest.len()).write(0) };
        }
    }

    pub fn demangled(&self, demangler: Demangler) -> Option<Self> {
        self.bytes().starts_with(b"_Z").then_some(())?;
        // SAFETY: without a buffer it returns null or memory from `malloc`.
        let plain = unsafe { demangler.0(self.0, 0, 0, 0) };
        (!plain.is_null()).then(|| Self(plain))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: it came from `malloc`, and nobody else has it.
        unsafe { free(self.0) };
    }
}

/// Room for a `regex_t`, and whether there is one.
#[repr(C)]
pub struct Pattern([u64; 16], bool);

impl Pattern {
    /// `source` came from [`variable`].
    pub fn compile(&mut self, source: &'static str) -> bool {
        const EXTENDED_AND_NO_GROUPS: i32 = 1 | 8;
        // SAFETY: there is room, and a zero byte follows the source.
        self.1 =
            self.1 || unsafe { regcomp(self, source.as_ptr().cast(), EXTENDED_AND_NO_GROUPS) } == 0;
        self.1
    }

    /// An empty place matches everything.
    pub fn matches(&self, text: &Owned) -> bool {
        // SAFETY: it has been compiled, the text is a C string, and no groups are asked for.
        !self.1 || unsafe { regexec(self, text.0, 0, 0, 0) } == 0
    }

    pub fn is_set(&self) -> bool {
        self.1
    }
}

pub struct Errno(i32);

impl Errno {
    fn last() -> Self {
        // SAFETY: every thread has one.
        Self(unsafe { __errno_location().read() })
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // SAFETY: the result is a C string, and is used at once.
        formatter.write_str(unsafe { borrow(strerror(self.0)) }.unwrap_or_default())
    }
}

/// The start of a file, or nothing.
pub fn read_file(path: Arguments) -> Text<32> {
    let path = Text::<128>::new(path);
    // SAFETY: the path is a C string, and the text has room for what is read.
    Text::filled(|room| unsafe {
        let file = open(path.as_ptr(), CLOSE_ON_EXEC);
        if file >= 0 {
            read(file, room, 31);
            close(file);
        }
    })
}

/// False if it exists.
pub fn make_folder(path: Arguments) -> Result<bool, Errno> {
    const EXISTS: i32 = 17;
    let path = Text::<4096>::new(path);
    // SAFETY: the path is a C string.
    match unsafe { mkdir(path.as_ptr(), 0o700) } {
        0 => Ok(true),
        _ if Errno::last().0 == EXISTS => Ok(false),
        _ => Err(Errno::last()),
    }
}

/// Never replaces a file, and leaves none that is cut short. Only the kernel reads `address`.
pub fn write_file(path: Arguments, mut address: usize, mut length: usize) -> Result<(), Errno> {
    const WRITE_NEW: i32 = 0o1 | 0o100 | 0o200;
    const INTERRUPTED: i32 = 4;
    let path = Text::<4096>::new(path);
    // SAFETY: the path is a C string, and the kernel checks the address.
    unsafe {
        let file = open(path.as_ptr(), WRITE_NEW | CLOSE_ON_EXEC, 0o600);
        if file < 0 {
            return Err(Errno::last());
        }
        let mut outcome = Ok(());
        while length > 0 && outcome.is_ok() {
            match usize::try_from(write(file, address as _, length)) {
                Ok(done) => {
                    (address, length) = (address.wrapping_add(done), length.saturating_sub(done))
                }
                Err(_) if Errno::last().0 == INTERRUPTED => {}
                Err(_) => outcome = Err(Errno::last()),
            }
        }
        if close(file) != 0 && outcome.is_ok() {
            outcome = Err(Errno::last());
        }
        outcome.inspect_err(|_| _ = unlink(path.as_ptr()))
    }
}
