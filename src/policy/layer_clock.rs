//! Times the engine's operations, each from the end of the one before.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use vlaprof_engine::{Mark, Operation, Stage, StageSink};

use super::{LayerTime, pool_layer_time};
use crate::settings::milliseconds;

struct Laps {
    last: Instant,
    /// Their stage is named only when it ends.
    of_this_stage: Vec<LayerTime>,
    earlier: Vec<LayerTime>,
}

#[derive(Clone)]
pub struct LayerClock(Rc<RefCell<Laps>>);

impl LayerClock {
    pub fn start() -> Self {
        Self(Rc::new(RefCell::new(Laps {
            last: Instant::now(),
            of_this_stage: Vec::new(),
            earlier: Vec::new(),
        })))
    }

    /// Its own bookkeeping falls between two laps.
    pub fn end_operation(&self, operation: Operation) {
        let mut laps = self.0.borrow_mut();
        let ms = milliseconds(laps.last.elapsed());
        let is_counted = operation.work.operations > 0;
        laps.of_this_stage.push(LayerTime {
            module: operation.module.into(),
            operation: operation.name.into(),
            calls: 1,
            ms,
            gflop: is_counted.then(|| operation.work.operations as f64 / 1e9),
            gb: is_counted.then(|| operation.work.bytes as f64 / 1e9),
            ..LayerTime::default()
        });
        laps.last = Instant::now();
    }

    pub fn rows(&self) -> Vec<LayerTime> {
        let mut rows = Vec::new();
        self.0.borrow_mut().earlier.drain(..).for_each(|time| pool_layer_time(&mut rows, time));
        rows
    }
}

impl StageSink for LayerClock {
    fn end(&mut self, stage: Stage) {
        self.end_named(stage.as_ref());
    }

    fn end_named(&mut self, name: &str) {
        self.end_operation(Operation::OTHER);
        let laps = &mut *self.0.borrow_mut();
        laps.earlier
            .extend(laps.of_this_stage.drain(..).map(|time| LayerTime { stage: name.into(), ..time }));
        laps.last = Instant::now();
    }

    fn mark(&mut self, _: Mark) {}
}
