//! What a kernel descriptor in an AMD code object says.

use crate::base::bytes::little_endian;
use crate::model::gpu_kernel::Registers;

pub const DESCRIPTOR_BYTES: u64 = 64;

/// By the low byte of the ELF header's flags.
#[rustfmt::skip]
const TARGETS: &[(u8, &str)] = &[
    (0x2c, "gfx900"), (0x2d, "gfx902"), (0x2e, "gfx904"), (0x2f, "gfx906"), (0x30, "gfx908"),
    (0x31, "gfx909"), (0x3f, "gfx90a"), (0x32, "gfx90c"), (0x51, "gfx9-generic"),
    (0x40, "gfx940"), (0x4b, "gfx941"), (0x4c, "gfx942"), (0x4f, "gfx950"), (0x5f, "gfx9-4-generic"),
    (0x33, "gfx1010"), (0x34, "gfx1011"), (0x35, "gfx1012"), (0x42, "gfx1013"), (0x52, "gfx10-1-generic"),
    (0x36, "gfx1030"), (0x37, "gfx1031"), (0x38, "gfx1032"), (0x39, "gfx1033"), (0x3e, "gfx1034"),
    (0x3d, "gfx1035"), (0x45, "gfx1036"), (0x53, "gfx10-3-generic"),
    (0x41, "gfx1100"), (0x46, "gfx1101"), (0x47, "gfx1102"), (0x44, "gfx1103"), (0x43, "gfx1150"),
    (0x4a, "gfx1151"), (0x55, "gfx1152"), (0x58, "gfx1153"), (0x54, "gfx11-generic"),
    (0x48, "gfx1200"), (0x4e, "gfx1201"), (0x59, "gfx12-generic"), (0x49, "gfx1250"), (0x5a, "gfx1251"),
];

pub fn target(elf_flags: u32) -> Option<&'static str> {
    TARGETS.iter().find(|(code, _)| *code == elf_flags as u8).map(|(_, name)| *name)
}

pub fn registers(target: &str, descriptor: &[u8]) -> Option<Registers> {
    let field = |offset| little_endian(descriptor, offset, 4).map(|value| value as u32);
    let rsrc3 = field(44)?;
    let rsrc1 = field(48)?;
    let is_wave32 = field(56)? >> 10 & 1 == 1;
    let vgpr_blocks = (rsrc1 & 63) + 1;
    let sgpr_field = rsrc1 >> 6 & 15;
    let is_any = |starts: &[&str]| starts.iter().any(|start| target.starts_with(start));
    let (arch_vgprs, agprs) = if is_any(&["gfx90a", "gfx94", "gfx95", "gfx9-4"]) {
        // One file, split at an offset.
        let split = ((rsrc3 & 63) + 1) * 4;
        (split, (vgpr_blocks * 8).saturating_sub(split))
    } else if target == "gfx908" {
        // Two files, which always get the same number.
        (vgpr_blocks * 4, vgpr_blocks * 4)
    } else if is_any(&["gfx125"]) {
        (vgpr_blocks * 16, 0)
    } else {
        (vgpr_blocks * if is_wave32 { 8 } else { 4 }, 0)
    };
    let sgprs = if is_any(&["gfx9"]) { (sgpr_field / 2 + 1) * 16 } else { 128 };
    let wave_size = if is_wave32 || is_any(&["gfx125"]) { 32 } else { 64 };
    Some(Registers { arch_vgprs, agprs, sgprs, wave_size })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_follow_the_rules_of_each_family() {
        // The fields are from clang's output for kernels that use 200 VGPRs, or 150 and 100 AGPRs.
        let cases = [
            (0x2c, [49, 9, 0, 0], [200, 0, 80, 64]),
            (0x30, [37, 1, 0, 0], [152, 152, 16, 64]),
            (0x3f, [24, 9, 49, 0], [200, 0, 80, 64]),
            (0x4c, [31, 0, 37, 0], [152, 104, 16, 64]),
            (0x4f, [31, 0, 37, 0], [152, 104, 16, 64]),
            (0x36, [49, 0, 0, 0], [200, 0, 128, 64]),
            (0x41, [24, 0, 16, 1], [200, 0, 128, 32]),
            (0x49, [12, 0, 0, 1], [208, 0, 128, 32]),
        ];
        for (flags, [vgprs, sgprs, split, wave32], expected) in cases {
            let mut words = [0u32; 16];
            (words[11], words[12], words[14]) = (split, vgprs | sgprs << 6, wave32 << 10);
            let descriptor = words.map(u32::to_le_bytes).concat();
            let found = registers(target(0x500 | flags).unwrap(), &descriptor).unwrap();
            assert_eq!([found.arch_vgprs, found.agprs, found.sgprs, found.wave_size], expected);
        }
        assert_eq!((target(0xff), registers("gfx900", &[0; 50])), (None, None));
    }
}
