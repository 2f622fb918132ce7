//! Who listens on which TCP port.

use windows_sys::Win32::Foundation::{ERROR_INSUFFICIENT_BUFFER, NO_ERROR};
use windows_sys::Win32::NetworkManagement::IpHelper::*;
use windows_sys::Win32::Networking::WinSock::{AF_INET, AF_INET6};

/// Every listening port of the machine, with its owner's pid. This blocks.
pub(super) fn listeners() -> Vec<(u16, u32)> {
    // SAFETY: each type is the row of its family, and plain data.
    let (v4, v6) =
        unsafe { (rows::<MIB_TCPROW_OWNER_PID>(AF_INET), rows::<MIB_TCP6ROW_OWNER_PID>(AF_INET6)) };
    let v4 = v4.iter().map(|row| (row.dwLocalPort, row.dwOwningPid));
    let v6 = v6.iter().map(|row| (row.dwLocalPort, row.dwOwningPid));
    v4.chain(v6).map(|(port, pid)| (u16::from_be(port as u16), pid)).collect()
}

/// # Safety
///
/// `Row` must be the row of this family's table.
unsafe fn rows<Row: Copy>(family: u16) -> Vec<Row> {
    // A table is a count and then the rows, all in words of 32 bits.
    let mut table = vec![0_u32; 1024];
    loop {
        let (mut size, class) = (size_of_val(&*table) as u32, TCP_TABLE_OWNER_PID_LISTENER);
        // SAFETY: the buffer has the size that is given, and after a success holds that many rows.
        unsafe {
            match GetExtendedTcpTable(
                table.as_mut_ptr().cast(),
                &mut size,
                0,
                family.into(),
                class,
                0,
            ) {
                NO_ERROR => {
                    return std::slice::from_raw_parts(
                        table[1..].as_ptr().cast(),
                        table[0] as usize,
                    )
                    .to_vec();
                }
                ERROR_INSUFFICIENT_BUFFER => table.resize(size as usize / 4 + 256, 0),
                _ => return Vec::new(),
            }
        }
    }
}
