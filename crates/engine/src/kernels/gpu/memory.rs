//! Allocates activations, always without gaps between rows, and keeps their peak.
//!
//! The allocator knows only what is in use now, and asking it means waiting for its thread. So every
//! activation is entered in a ledger here, and struck off once nothing else holds it.

use std::cell::RefCell;

use burn::prelude::TensorData;
use burn::tensor::DType;
use burn::tensor::backend::{Device, DeviceId};
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use cubecl::client::ComputeClient;
use cubecl::server::Handle;

use crate::kernels::DeviceMemory;

struct Ledger {
    runtime: &'static str,
    device: DeviceId,
    live: Vec<Handle>,
    peak_bytes: u64,
}

thread_local! {
    static LEDGERS: RefCell<Vec<Ledger>> = const { RefCell::new(Vec::new()) };
}

impl Ledger {
    fn live_bytes(&self) -> u64 {
        self.live.iter().map(Handle::size).sum()
    }
}

/// Strikes off what was freed, before `work` sees the ledger or allocates.
fn with_ledger<R: CubeRuntime, Output>(
    device: &R::Device,
    work: impl FnOnce(&mut Ledger) -> Output,
) -> Output {
    let (runtime, device) = (std::any::type_name::<R>(), device.to_id());
    LEDGERS.with_borrow_mut(|ledgers| {
        let found = ledgers.iter().position(|ledger| ledger.device == device && ledger.runtime == runtime);
        let index = found.unwrap_or_else(|| {
            ledgers.push(Ledger { runtime, device, live: Vec::new(), peak_bytes: 0 });
            ledgers.len() - 1
        });
        // A handle can be written in place when it has one holder, which is then the ledger.
        ledgers[index].live.retain(|handle| !handle.can_mut());
        work(&mut ledgers[index])
    })
}

fn enter<R: CubeRuntime>(device: &R::Device, allocate: impl FnOnce() -> Handle) -> Handle {
    with_ledger::<R, _>(device, |ledger| {
        let handle = allocate();
        ledger.live.push(handle.clone());
        ledger.peak_bytes = ledger.peak_bytes.max(ledger.live_bytes());
        handle
    })
}

pub fn empty<R: CubeRuntime>(
    client: &ComputeClient<R>,
    device: &R::Device,
    shape: [usize; 2],
    dtype: DType,
) -> CubeTensor<R> {
    let count = shape[0] * shape[1];
    assert!(u32::try_from(count).is_ok(), "{count} values are too big for the kernels' 32-bit indices");
    let handle = enter::<R>(device, || client.empty((count * dtype.size()).next_multiple_of(4)));
    CubeTensor::new_contiguous(client.clone(), device.clone(), shape.into(), handle, dtype)
}

/// On the device of `other`.
pub fn empty_like<R: CubeRuntime>(other: &CubeTensor<R>, shape: [usize; 2], dtype: DType) -> CubeTensor<R> {
    empty(&other.client, &other.device, shape, dtype)
}

pub fn upload<R: CubeRuntime>(data: TensorData, device: &R::Device) -> CubeTensor<R> {
    let client = R::client(device);
    let handle = enter::<R>(device, || client.create(data.bytes));
    CubeTensor::new_contiguous(client, device.clone(), data.shape, handle, data.dtype)
}

/// The peak is what is in use now, weights and all, and what more the activations took at their most.
pub fn read<R: CubeRuntime>(device: &R::Device) -> Option<DeviceMemory> {
    let freed_bytes = with_ledger::<R, _>(device, |ledger| {
        let live_bytes = ledger.live_bytes();
        std::mem::replace(&mut ledger.peak_bytes, live_bytes) - live_bytes
    });
    let usage = R::client(device).memory_usage().ok()?;
    Some(DeviceMemory {
        peak_bytes: Some(usage.bytes_in_use + freed_bytes),
        reserved_bytes: usage.bytes_reserved,
    })
}
