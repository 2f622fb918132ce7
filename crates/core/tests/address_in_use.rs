//! The words in which real programs say that their address is in use.

use jobwarden_core::address_in_use::{ports_in_command, ports_in_complaint};
use proptest::prelude::*;

#[test]
fn the_port_is_found_in_the_words_of_each_program_and_no_time_pid_or_line_is_taken_for_it() {
    let with_port = [
        "Error: listen EADDRINUSE: address already in use :::3000\n    at listen (node:net:1908:16)",
        "2027/01/01 09:30:22 listen tcp :3000: bind: address already in use",
        "listen tcp [::1]:3000: bind: address already in use",
        "812:M 01 Jan 2027 09:30:22.123 # Could not create server TCP listening socket *:3000: bind: Address already in use",
        "[Errno 98] error while attempting to bind on address ('127.0.0.1', 3000): address already in use",
        "  File \"a.py\", line 22, in <module>\n    s.bind((\"\", 3000))\nOSError: [Errno 98] Address already in use",
        "Web server failed to start. Port 3000 was already in use.",
        "Address already in use - bind(2) for \"127.0.0.1\" port 3000 (Errno::EADDRINUSE)",
        "nginx: [emerg] bind() to 0.0.0.0:3000 failed (98: Address already in use)",
        "Bind for 0.0.0.0:3000 failed: port is already allocated",
        "Failed to listen on localhost:3000 (reason: Address already in use)",
    ];
    for output in with_port {
        assert_eq!(ports_in_complaint(output), Some(vec![3000]), "{output}");
    }
    let without = [
        "panicked at src/main.rs:22:5:\nOs { code: 98, kind: AddrInUse, message: \"Address in use\" }",
        "java.net.BindException: Address already in use\n\tat sun.nio.ch.Net.bind(Net.java:555)",
        "OSError: [WinError 10048] Only one usage of each socket address is normally permitted",
    ];
    for output in without {
        assert_eq!(ports_in_complaint(output), Some(vec![]), "{output}");
    }
    assert_eq!(ports_in_complaint("connect ECONNREFUSED 127.0.0.1:3000"), None);
    assert_eq!(ports_in_command("python3 -m http.server -b 127.0.0.1 8000 2>&1"), [8000]);
}

proptest! {
    #[test]
    fn the_port_of_the_complaint_comes_before_any_in_the_lines_above(
        above in "[0-9a-z:. é\n]{0,200}",
        port in 1_u16..,
    ) {
        let found = ports_in_complaint(&format!("{above}\nEADDRINUSE 127.0.0.1:{port}")).unwrap();
        prop_assert_eq!(found[0], port);
    }
}
