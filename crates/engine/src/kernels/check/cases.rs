//! Each kernel's call on seeded inputs, written once for any backend.

use anyhow::Result;
use burn::prelude::{Tensor, TensorData};
use half::{bf16, f16};
use rand::Rng;
use vlaprof_seeds::stream;

use crate::kernels::{
    Activation, Attending, Branch, Heads, Kernels, Mask, Matrix, MatrixSource, NormTerms, Task,
};
use crate::{Arithmetic, Precision};

const ACTIVATIONS: [Activation; 5] =
    [Activation::Identity, Activation::Gelu, Activation::GeluTanh, Activation::Silu, Activation::Relu];
/// Inputs are views this far into a larger tensor, so that a wrong offset or stride shows. It keeps the alignment
/// that tensor cores need.
const MARGIN: usize = 16;

pub enum Case {
    Product { rows: usize, inputs: usize, outputs: usize },
    Activations { rows: usize, width: usize },
    Norm { rows: usize, width: usize },
    Rope { tokens: usize, heads: Heads },
    Attention { sequences: usize, heads: Heads, mask: Mask },
    BestToken { vocabulary: usize },
    Copies { side: usize, factor: usize, width: usize },
}

impl Case {
    pub fn kernel(&self) -> &'static str {
        match self {
            Self::Product { rows: 1, .. } => "one-row product",
            Self::Product { .. } => "product",
            Self::Activations { .. } => "gate, bias and activation",
            Self::Norm { .. } => "residual and norm",
            Self::Rope { .. } => "RoPE and cache write",
            Self::Attention { .. } => "attention",
            Self::BestToken { .. } => "argmax",
            Self::Copies { .. } => "copies and pixel shuffle",
        }
    }

    pub fn task(&self) -> Option<Task> {
        match *self {
            Self::Product { rows, inputs, outputs } => Task::of_product(rows, inputs, outputs),
            Self::Attention { sequences, heads, ref mask } => Task::of_attention(sequences, heads, mask),
            _ => None,
        }
    }

    /// The kernels that can run this case in place of the default one.
    pub fn candidates<B: Kernels>(&self, precision: Precision, device: &B::Device) -> Vec<&'static str> {
        self.task().map(|task| B::candidates(task, precision, device)).unwrap_or_default()
    }

    /// `None` chooses the default kernel.
    pub fn choose<B: Kernels>(
        &self,
        candidate: Option<&'static str>,
        precision: Precision,
        device: &B::Device,
    ) {
        if let Some(task) = self.task() {
            B::choose(task, candidate, precision, device);
        }
    }

    pub fn sizes(&self) -> String {
        let of_heads = |heads: &Heads| format!("{}/{} heads of {}", heads.query, heads.key_value, heads.size);
        match self {
            Self::Product { rows, inputs, outputs } => format!("{rows} x {inputs} x {outputs}"),
            Self::Activations { rows, width } | Self::Norm { rows, width } => format!("{rows} x {width}"),
            Self::Rope { tokens, heads } => format!("{tokens}, {}", of_heads(heads)),
            Self::Attention { sequences, heads, mask } => {
                format!("{sequences} x {} x {}, {}", mask.queries(), mask.keys(), of_heads(heads))
            }
            Self::BestToken { vocabulary } => vocabulary.to_string(),
            Self::Copies { side, width, .. } => format!("{side} x {side} x {width}"),
        }
    }

    pub fn run<B: Kernels>(&self, precision: Precision, device: &B::Device) -> Result<Vec<TensorData>> {
        let seeded = Inputs::<B> { precision, device };
        let outputs = match *self {
            Self::Product { rows, inputs, outputs } => seeded.product(rows, inputs, outputs)?,
            Self::Activations { rows, width } => seeded.activations(rows, width)?,
            Self::Norm { rows, width } => seeded.norm(rows, width),
            Self::Rope { tokens, heads } => seeded.rope(tokens, heads),
            Self::Attention { sequences, heads, ref mask } => vec![seeded.attention(sequences, heads, mask)],
            Self::BestToken { vocabulary } => return seeded.best_tokens(vocabulary),
            Self::Copies { side, factor, width } => seeded.copies(side, factor, width),
        };
        outputs.into_iter().map(B::download).collect()
    }
}

struct Inputs<'a, B: Kernels> {
    precision: Precision,
    device: &'a B::Device,
}

impl<B: Kernels> Inputs<'_, B> {
    /// Exact in the precision.
    fn values(&self, count: usize, radius: f32, name: &str) -> Vec<f32> {
        let mut rng = stream(count as u64, &["kernel check", name]);
        let rounded = |value: f32| match self.precision {
            Precision::F16 => f16::from_f32(value).to_f32(),
            Precision::Bf16 => bf16::from_f32(value).to_f32(),
            Precision::F32 | Precision::Int8 => value,
        };
        (0..count).map(|_| rounded(rng.random_range(-radius..radius))).collect()
    }

    fn larger(&self, [rows, width]: [usize; 2], name: &str) -> Tensor<B, 2> {
        let shape = [rows + 1, width + 2 * MARGIN];
        B::upload(TensorData::new(self.values(shape[0] * shape[1], 2.0, name), shape), self.device)
    }

    fn inner(larger: &Tensor<B, 2>) -> Tensor<B, 2> {
        let [rows, width] = larger.dims();
        B::view(&B::view(larger, 0, 1..rows), 1, MARGIN..width - MARGIN)
    }

    fn random(&self, shape: [usize; 2], name: &str) -> Tensor<B, 2> {
        Self::inner(&self.larger(shape, name))
    }

    /// In the precision, as another kernel or the cache would hold it.
    fn held(&self, values: Tensor<B, 2>) -> Tensor<B, 2> {
        let mut held = B::blank(values.dims(), self.precision, self.device);
        B::store(&mut held, 0, values);
        held
    }

    fn matrix(&self, inputs: usize, outputs: usize, radius: f32) -> Result<Matrix<B>> {
        let weights = self.values(inputs * outputs, radius, "weights");
        let read_rows =
            |first: usize, rows: &mut [f32]| rows.copy_from_slice(&weights[first * inputs..][..rows.len()]);
        B::hold(
            &MatrixSource { outputs, inputs, read_rows: &read_rows },
            self.precision,
            Arithmetic::F32,
            self.device,
        )
    }

    fn product(&self, rows: usize, inputs: usize, outputs: usize) -> Result<Vec<Tensor<B, 2>>> {
        let matrix = self.matrix(inputs, outputs, (inputs as f32).sqrt().recip())?;
        let input = Self::inner(&self.held(self.larger([rows, inputs], "input")));
        let ids = Tensor::from_data([outputs as i32 - 1, -1, outputs as i32 / 2], self.device);
        Ok(vec![
            B::project(input, &matrix, None, Activation::Identity, Precision::F32),
            B::look_up(&matrix, ids),
        ])
    }

    fn activations(&self, rows: usize, width: usize) -> Result<Vec<Tensor<B, 2>>> {
        const INPUTS: usize = 24;
        let (matrix, input) = (self.matrix(INPUTS, width, 0.5)?, self.random([rows, INPUTS], "input"));
        let (bias, halves) = (self.random([1, width], "bias"), self.random([rows, 2 * width], "halves"));
        let mut outputs = Vec::new();
        for activation in ACTIVATIONS {
            for output in [self.precision, Precision::F32] {
                outputs.push(B::project(input.clone(), &matrix, Some(&bias), activation, output));
            }
            // Large inputs are where an exponential overflows.
            outputs.extend(
                [1.0, 100.0].map(|gain| B::gate(B::scale(halves.clone(), gain), activation, self.precision)),
            );
        }
        Ok(outputs)
    }

    fn norm(&self, rows: usize, width: usize) -> Vec<Tensor<B, 2>> {
        let hidden = self.random([rows, width], "hidden");
        let branch = |is_gated: bool| Branch {
            values: self.random([rows, width], "branch"),
            gate: is_gated.then(|| self.random([1, width], "gate")),
        };
        let mut outputs = vec![B::add(hidden.clone(), branch(false)), B::add(hidden.clone(), branch(true))];
        for (has_shift, takes_off_mean) in [(false, false), (true, false), (true, true)] {
            let shift = has_shift.then(|| self.random([1, width], "shift"));
            let terms =
                NormTerms { scale: self.random([1, width], "scale"), shift, takes_off_mean, epsilon: 0.01 };
            outputs.push(B::normalise(hidden.clone(), &terms, Precision::F32));
            outputs.extend(B::add_and_normalise(hidden.clone(), branch(has_shift), &terms, self.precision));
        }
        outputs
    }

    /// The whole cache is compared, so a write outside the tokens' rows shows too.
    fn rope(&self, tokens: usize, heads: Heads) -> Vec<Tensor<B, 2>> {
        const EARLIER_TOKENS: usize = 3;
        let (query_width, key_width) = (heads.query * heads.size, heads.key_value * heads.size);
        let angles = self.random([tokens, heads.size], "angles");
        let mut cache = ["keys", "values"]
            .map(|name| self.held(self.random([tokens + 2 * EARLIER_TOKENS, key_width], name)));
        let projected = self.random([tokens, query_width + 2 * key_width], "projected");
        let queries = B::rotate_and_store(projected, &angles, &mut cache, EARLIER_TOKENS);
        let alone = B::rotate(self.random([tokens, query_width], "queries"), &angles, self.precision);
        [queries, alone].into_iter().chain(cache).collect()
    }

    fn attention(&self, sequences: usize, heads: Heads, mask: &Mask) -> Tensor<B, 2> {
        let input = |tokens: usize, count: usize, name: &str| {
            Self::inner(&self.held(self.larger([sequences * tokens, count * heads.size], name)))
        };
        let [key, value] = ["keys", "values"].map(|name| input(mask.keys(), heads.key_value, name));
        B::attend(
            [input(mask.queries(), heads.query, "queries"), key, value],
            Attending::new(heads, mask, Arithmetic::F32),
        )
    }

    /// The last row is spoilt. In 16 bits the largest logits tie.
    fn best_tokens(&self, vocabulary: usize) -> Result<Vec<TensorData>> {
        let mut values = self.values(3 * vocabulary, 2.0, "logits");
        values[2 * vocabulary..].fill(f32::NAN);
        let logits = B::upload(TensorData::new(values, [3, vocabulary]), self.device);
        let ranges = [0..vocabulary, vocabulary / 2..vocabulary - 1, 0..vocabulary].into_iter().enumerate();
        ranges
            .map(|(row, allowed)| {
                Ok(B::best_token(B::view(&logits, 0, row..row + 1), allowed).try_into_data()?)
            })
            .collect()
    }

    fn copies(&self, side: usize, factor: usize, width: usize) -> Vec<Tensor<B, 2>> {
        let parts = || ["first", "second"].map(|name| self.random([side * side, width], name)).to_vec();
        vec![B::join(parts(), 1), B::shuffle_pixels(B::join(parts(), 0), side, factor)]
    }
}
