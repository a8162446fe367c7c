//! A DNS server on loopback that knows one name.

use std::net::UdpSocket;

use kit::*;

const HEADER: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];
const NO_SUCH_NAME: u8 = 3;
/// A DNS answer record: the question's name, type A, class IN, a TTL of 60 s and 127.0.0.1.
const RECORD: [u8; 16] = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 1];

/// Resolves [`MOCK_HOST`] on 127.0.0.1:53 until the process ends.
pub fn start() {
    let socket = UdpSocket::bind("127.0.0.1:53").unwrap();
    std::thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, peer)) = socket.recv_from(&mut query) {
            socket.send_to(&answer(&query[..length]), peer).unwrap();
        }
    });
}

fn answer(query: &[u8]) -> Vec<u8> {
    let (mut labels, mut at) = (Vec::new(), HEADER);
    while query[at] != 0 {
        let end = at + 1 + usize::from(query[at]);
        labels.push(String::from_utf8_lossy(&query[at + 1..end]));
        at = end;
    }
    let known = labels.join(".") == MOCK_HOST;
    let has_record = known && query[at + 1..at + 3] == TYPE_A;
    let mut reply = query[..at + 5].to_vec();
    let outcome = if known { 0 } else { NO_SUCH_NAME };
    let flags_and_counts = [0x81, 0x80 | outcome, 0, 1, 0, has_record.into(), 0, 0, 0, 0];
    reply[2..HEADER].copy_from_slice(&flags_and_counts);
    if has_record {
        reply.extend(RECORD);
    }
    reply
}
