//! Which kernel each device has chosen for each task.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use burn::tensor::DType;
use burn::tensor::backend::{Device, DeviceId};
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;

use crate::kernels::Task;

/// The runtime's name, the device, the precision and the task.
type Key = (&'static str, DeviceId, DType, Task);
type Choices = HashMap<Key, Option<&'static str>>;

fn choices() -> MutexGuard<'static, Choices> {
    static CHOICES: LazyLock<Mutex<Choices>> = LazyLock::new(Mutex::default);
    CHOICES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn key<R: CubeRuntime>(task: Task, dtype: DType, device: &R::Device) -> Key {
    (std::any::type_name::<R>(), device.to_id(), dtype, task)
}

pub fn set<R: CubeRuntime>(task: Task, candidate: Option<&'static str>, dtype: DType, device: &R::Device) {
    choices().insert(key::<R>(task, dtype, device), candidate);
}

/// For the device and the precision of `operand`. `None` stands for the default kernel.
pub fn get<R: CubeRuntime>(task: Option<Task>, operand: &CubeTensor<R>) -> Option<&'static str> {
    *choices().get(&key::<R>(task?, operand.dtype, &operand.device))?
}
