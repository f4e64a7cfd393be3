//! Finding the unwind tables of the program and its libraries in memory.

use std::borrow::Cow;
use std::ops::Range;
use std::{ptr, slice};

use framehop::{ExplicitModuleSectionInfo, Module, UnwinderNative};
use nix::libc::{Elf64_Phdr, PT_GNU_EH_FRAME, PT_LOAD};

use crate::sys::tls::for_each_object;

type Bytes = Cow<'static, [u8]>;
pub type Tables = UnwinderNative<Bytes>;

/// How every linker begins `.eh_frame_hdr`: version 1, and `.eh_frame` given as a signed 32-bit
/// distance from the field that holds it, which is at [`DISTANCE`].
const INDEX_PREFIX: [u8; 2] = [1, 0x1b];
const DISTANCE: Range<usize> = 4..8;

pub fn of_loaded_code() -> Tables {
    let mut tables = Tables::new();
    for_each_object(|info, headers, is_program| {
        if let Some(module) = module(info.dlpi_addr, headers, is_program) {
            tables.add_module(module);
        }
    });
    tables
}

fn module(bias: u64, headers: &[Elf64_Phdr], is_program: bool) -> Option<Module<Bytes>> {
    let segments = |kind| {
        let of_kind = headers.iter().filter(move |header| header.p_type == kind);
        of_kind.map(move |header| {
            let start = bias.wrapping_add(header.p_vaddr);
            start..start + header.p_memsz
        })
    };
    let bytes = |range: &Range<u64>| {
        let start = ptr::with_exposed_provenance(range.start as usize);
        // SAFETY: the tables lie in a read-only segment, which stays while the loader lists it. A
        // library can be unloaded after that, so only the program's own are borrowed.
        let loaded = unsafe { slice::from_raw_parts(start, (range.end - range.start) as usize) };
        if is_program { Cow::Borrowed(loaded) } else { Cow::Owned(loaded.to_vec()) }
    };
    let index_range = segments(PT_GNU_EH_FRAME).next()?;
    let index = Some(bytes(&index_range)).filter(|index| index.starts_with(&INDEX_PREFIX))?;
    let distance = i32::from_ne_bytes(index.get(DISTANCE)?.try_into().ok()?);
    let start = (index_range.start + DISTANCE.start as u64).wrapping_add_signed(distance.into());
    // Its length is recorded nowhere in memory.
    let frames_range = start..segments(PT_LOAD).find(|segment| segment.contains(&start))?.end;
    let extent = segments(PT_LOAD).next()?.start..segments(PT_LOAD).next_back()?.end;
    let sections = ExplicitModuleSectionInfo {
        base_svma: extent.start,
        eh_frame: Some(bytes(&frames_range)),
        eh_frame_svma: Some(frames_range),
        eh_frame_hdr: Some(index),
        eh_frame_hdr_svma: Some(index_range),
        ..Default::default()
    };
    Some(Module::new(String::new(), extent.clone(), extent.start, sections))
}
