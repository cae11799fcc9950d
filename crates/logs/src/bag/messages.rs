//! The times of a bag's messages. A bag is streamed, and nothing of a message is kept but its times.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use anyhow::{Context, Result, anyhow, ensure};
use mcap::McapError;
use mcap::records::Record;
use mcap::sans_io::linear_reader::{LinearReadEvent, LinearReader, LinearReaderOptions};

use super::stamps::stamp_ns;
use crate::input::Input;
use crate::table::MAX_ROWS;

/// Far above any frame or point cloud, so that a damaged length is refused and not allocated.
const MAX_RECORD_BYTES: usize = 512 << 20;
const MAX_READ_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// When the recorder got it.
    pub logged_ns: u64,
    /// When it was sent, by the sender's clock.
    pub published_ns: u64,
    /// Where a message begins with a header, its stamp.
    pub stamp_ns: Option<u64>,
}

#[derive(Default)]
pub struct Topic {
    pub count: u64,
    pub first_ns: u64,
    pub last_ns: u64,
    /// Only for the topics that are asked for.
    pub messages: Vec<Message>,
}

#[derive(Default)]
pub struct Bag {
    pub topics: BTreeMap<String, Topic>,
    /// A file has no end, as when the recorder was killed.
    pub is_cut_off: bool,
}

impl Bag {
    pub fn add(&mut self, input: Input, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let damaged = |cause: String| anyhow!("this MCAP file is damaged ({cause}); try `mcap recover`");
        match vlaprof_text::panics::catch(|| self.scan(input.into_reader(), is_wanted)).map_err(damaged)? {
            Err(error) if matches!(error.downcast_ref(), Some(McapError::UnexpectedEof)) => {
                self.is_cut_off = true
            }
            Err(error) if error.is::<McapError>() => return Err(damaged(error.to_string())),
            other => other?,
        }
        Ok(())
    }

    fn scan(&mut self, mut file: impl Read, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let options = LinearReaderOptions::default()
            .with_record_length_limit(MAX_RECORD_BYTES)
            .with_validate_chunk_crcs(true);
        let mut reader = LinearReader::new_with_options(options);
        let mut channels: HashMap<u16, mcap::records::Channel> = HashMap::new();
        while let Some(event) = reader.next_event() {
            match event? {
                LinearReadEvent::ReadRequest(wanted_bytes) => {
                    let read_bytes = file
                        .read(reader.insert(wanted_bytes.min(MAX_READ_BYTES)))
                        .context("it is damaged or cut off")?;
                    reader.notify_read(read_bytes);
                }
                LinearReadEvent::Record {
                    opcode: opcode @ (mcap::records::op::CHANNEL | mcap::records::op::MESSAGE),
                    data,
                } => match mcap::parse_record(opcode, data)? {
                    Record::Channel(channel) => {
                        self.topics.entry(channel.topic.clone()).or_default();
                        channels.insert(channel.id, channel);
                    }
                    Record::Message { header, data } => {
                        let channel = channels.get(&header.channel_id);
                        let channel =
                            channel.ok_or(McapError::UnknownChannel(header.sequence, header.channel_id))?;
                        let topic = self.topics.get_mut(&channel.topic).context("a channel has no topic")?;
                        topic.count_at(header.log_time);
                        if is_wanted(&channel.topic) {
                            topic.keep(Message {
                                logged_ns: header.log_time,
                                published_ns: header.publish_time,
                                stamp_ns: stamp_ns(&channel.message_encoding, &data),
                            })?;
                        }
                    }
                    _ => {}
                },
                LinearReadEvent::Record { .. } => {}
            }
        }
        Ok(())
    }
}

impl Topic {
    fn count_at(&mut self, logged_ns: u64) {
        self.first_ns = if self.count == 0 { logged_ns } else { self.first_ns.min(logged_ns) };
        self.last_ns = self.last_ns.max(logged_ns);
        self.count += 1;
    }

    fn keep(&mut self, message: Message) -> Result<()> {
        ensure!(
            self.messages.len() < MAX_ROWS,
            "a topic is over the limit of {MAX_ROWS} messages; split the bag"
        );
        self.messages.push(message);
        Ok(())
    }

    pub fn rate_hz(&self) -> Option<f64> {
        (self.last_ns > self.first_ns)
            .then(|| (self.count - 1) as f64 * 1e9 / (self.last_ns - self.first_ns) as f64)
    }
}
