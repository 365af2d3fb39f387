//! One of two processes, each with one Timely worker that produces records,
//! exchanges them by key, and consumes its share. It talks to the Go package in
//! lines of JSON, and ends when its input closes. Times are in nanoseconds.

mod packed;

use std::cell::RefCell;
use std::error::Error;
use std::io::stdin;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{json, Value};
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::{AllocatorBuilder, ProcessBuilder};
use timely::communication::Hooks;
use timely::container::{CapacityContainerBuilder, DrainContainer, PushInto};
use timely::dataflow::channels::pact::ExchangeCore;
use timely::dataflow::operators::{Operator, Probe};
use timely::dataflow::{InputHandle, ProbeHandle};
use timely::worker::Worker;

use packed::Packed;

const PROCESSES: usize = 2;
/// A record starts with two words, its producer and number and then its stamp, as in package measure.
const SEQ_BITS: u32 = 48;
/// Records go to the exchange so many at a time, few enough to stay in the cache.
const HANDFUL: u64 = 128;

/// Mirrors Job in the Go package.
#[derive(Clone, Copy, Deserialize)]
struct Job {
    process: usize,
    port: u16,
    size: usize,
    keys: u64,
    start: i64,
    warmup: i64,
    end: i64,
    bin: i64,
    batch: usize,
    epoch: u64,
    ahead: u64,
}

impl Job {
    fn now(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).expect("it is after 1970").as_nanos() as i64 - self.start
    }
}

/// Mirrors Received in package foreign.
#[derive(Default, Serialize)]
struct Received {
    count: u64,
    behind: u64,
    timeline: Vec<u64>,
    latencies: Vec<i64>,
    #[serde(skip)]
    next: [u64; PROCESSES],
}

impl Received {
    fn take(&mut self, job: &Job, batch: &mut Packed) {
        let (now, before): (i64, u64) = (job.now(), self.count);
        for record in batch.drain() {
            let (id, stamp): (u64, i64) = (word(record, 0), word(record, 8) as i64);
            let next: &mut u64 = &mut self.next[(id >> SEQ_BITS) as usize];
            self.behind += u64::from(id < *next);
            *next = id + 1;
            self.count += 1;
            if stamp != 0 && now >= job.warmup {
                self.latencies.push(now - stamp);
            }
        }
        if let Some(bin) = self.timeline.get_mut((now / job.bin) as usize) {
            *bin += self.count - before;
        }
    }
}

#[inline]
fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().expect("eight bytes"))
}

/// Hashes a record's key, which follows from its ID as in package scenario.
#[inline]
fn route(record: &[u8], keys: u64) -> u64 {
    const STEP: u64 = 0x9e3779b97f4a7c15;
    let key: u64 = ((u128::from(word(record, 0).wrapping_mul(STEP)) * u128::from(keys)) >> 64) as u64;
    key.wrapping_mul(STEP) >> 32
}

fn work(worker: &mut Worker, job: Job) -> Value {
    type Builder = CapacityContainerBuilder<Packed>;
    let timeline: Vec<u64> = vec![0; (job.end / job.bin) as usize];
    let received: Rc<RefCell<Received>> = Rc::new(RefCell::new(Received { timeline, ..Received::default() }));
    let mut input: InputHandle<u64, Builder> = InputHandle::new();
    let probe: ProbeHandle<u64> = ProbeHandle::new();
    worker.dataflow::<u64, _, _>(|scope| {
        let consumer: Rc<RefCell<Received>> = Rc::clone(&received);
        let by_key = ExchangeCore::<Builder, _>::new_core(move |record: &&[u8]| route(record, job.keys));
        input
            .to_stream(scope)
            .unary::<Builder, _, _, _>(by_key, "consumer", move |_, _| {
                move |batches, _| batches.for_each(|_, batch| consumer.borrow_mut().take(&job, batch))
            })
            .probe_with(&probe);
    });

    // Timely has no backpressure. A source gets it by running only so many epochs ahead.
    let first: u64 = (job.process as u64) << SEQ_BITS;
    let (mut id, mut record, mut handful): (u64, Vec<u8>, Packed) = (first, vec![1; job.size], Packed::default());
    while job.now() < job.end {
        for i in 0..job.epoch.div_ceil(HANDFUL) {
            let mut stamp: i64 = if i % 8 == 0 { job.now() } else { 0 };
            for _ in 0..HANDFUL {
                record[..8].copy_from_slice(&id.to_le_bytes());
                record[8..16].copy_from_slice(&stamp.to_le_bytes());
                handful.push_into(&record[..]);
                (id, stamp) = (id + 1, 0);
            }
            input.send_batch(&mut handful);
            handful.clear();
        }
        input.advance_to(input.time() + 1);
        worker.step();
        while probe.less_than(&input.time().saturating_sub(job.ahead)) {
            worker.step_or_park(None);
        }
    }
    drop(input);
    while !probe.done() {
        worker.step_or_park(None);
    }
    json!({"sent": id - first, "received": [received.take()]})
}

fn expect<T: DeserializeOwned>() -> Result<T, Box<dyn Error>> {
    let mut line: String = String::new();
    stdin().read_line(&mut line)?;
    Ok(serde_json::from_value(serde_json::from_str::<Value>(&line)?["body"].take())?)
}

fn send(kind: &str, body: Value) {
    println!("{}", json!({"kind": kind, "body": body}));
}

fn run() -> Result<(), Box<dyn Error>> {
    let listener: TcpListener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    send("listening", json!(listener.local_addr()?.port()));
    let job: Job = expect()?;
    std::thread::spawn(|| {
        stdin().lines().map_while(Result::ok).for_each(drop);
        std::process::exit(0);
    });
    packed::CAPACITY.store(job.batch, Ordering::Relaxed);

    let socket: TcpStream =
        if job.process == 0 { listener.accept()?.0 } else { TcpStream::connect((Ipv4Addr::LOCALHOST, job.port))? };
    socket.set_nodelay(true)?;
    let mut sockets: Vec<Option<TcpStream>> = vec![None, None];
    sockets[1 - job.process] = Some(socket);
    let hooks: Hooks = Hooks::default();
    let threads: Vec<ProcessBuilder> = ProcessBuilder::new_typed_vector(1, hooks.refill.clone(), None);
    let (builders, guard) = initialize_networking_from_sockets(threads, sockets, job.process, 1, hooks)?;
    let builders: Vec<AllocatorBuilder> = builders.into_iter().map(AllocatorBuilder::Tcp).collect();
    let workers = timely::execute::execute_from(builders, Box::new(guard), Default::default(), move |w| work(w, job))?;
    for delivery in workers.join() {
        send("delivery", delivery?);
    }
    Ok(())
}

fn main() {
    if let Err(err) = run() {
        send("error", json!(err.to_string()));
    }
}
