//! The spellings of a path on Windows.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf, Prefix};

const DEVICES: [&str; 6] = ["aux", "con", "conin$", "conout$", "nul", "prn"];

/// Where `path` leads, in the case that its names have on disk, and without the `\\?\` that Git
/// and `cmd.exe` don't understand.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let resolved = without_verbatim_prefix(&path.canonicalize()?);
    let is_misread = |part| matches!(part, Component::Normal(name) if !is_plain_name(name));
    if resolved.components().any(is_misread) {
        let message = "Windows takes a name in it for a device, a stream or another file";
        return Err(io::Error::new(io::ErrorKind::InvalidData, message));
    }
    Ok(resolved)
}

pub(super) fn without_verbatim_prefix(path: &Path) -> PathBuf {
    let mut parts = path.components();
    let Some(Component::Prefix(prefix)) = parts.next() else { return path.to_owned() };
    let mut plain = match prefix.kind() {
        Prefix::VerbatimDisk(letter) => PathBuf::from(format!("{}:", char::from(letter))),
        Prefix::VerbatimUNC(server, share) => Path::new(r"\\").join(server).join(share),
        _ => return path.to_owned(),
    };
    plain.extend(parts);
    plain
}

/// `path` for a call of the Windows API, which refuses a long one unless it starts with `\\?\`.
pub(super) fn for_api(path: &Path) -> io::Result<Vec<u16>> {
    let absolute = std::path::absolute(path)?;
    let units = super::win32::wide(&absolute)?;
    let Some(Component::Prefix(prefix)) = absolute.components().next() else { return Ok(units) };
    let (start, rest) = match prefix.kind() {
        Prefix::Disk(_) => (r"\\?\", &units[..]),
        Prefix::UNC(..) => (r"\\?\UNC", &units[1..]),
        _ => return Ok(units),
    };
    Ok(start.encode_utf16().chain(rest.iter().copied()).collect())
}

/// Whether `name` means the entry of that name in a folder. Windows drops dots and spaces at the
/// end, starts a stream at a colon, and has some names for devices in every folder.
pub fn is_plain_name(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    let stem = name.split('.').next().unwrap_or_default().trim_end();
    let is_port = match stem.strip_prefix("com").or(stem.strip_prefix("lpt")) {
        Some(number) => number.chars().count() == 1 && number.chars().all(char::is_numeric),
        None => false,
    };
    !(name.contains(':') || name.ends_with(['.', ' ']) || is_port || DEVICES.contains(&stem))
}

pub fn with_slashes(path: &Path) -> Cow<'_, Path> {
    // After this prefix, a slash is no separator.
    if path.as_os_str().as_encoded_bytes().starts_with(br"\\?\") {
        return Cow::Borrowed(path);
    }
    let turn = |unit| if unit == u16::from(b'\\') { u16::from(b'/') } else { unit };
    let units: Vec<u16> = path.as_os_str().encode_wide().map(turn).collect();
    Cow::Owned(OsString::from_wide(&units).into())
}

/// The path that the decoded rest of a `file://` URL names, such as `/c:/work`.
pub fn from_url_path(text: &str) -> PathBuf {
    match text.as_bytes() {
        [b'/', _, b':', ..] => text[1..].into(),
        _ => text.into(),
    }
}
