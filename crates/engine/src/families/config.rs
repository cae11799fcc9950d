//! Reading a checkpoint's JSON files, with errors that name the key.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::kernels::{Activation, Heads};
use crate::layers::{DecoderSizes, NormKind, VitLayout, VitSizes};

/// No size of a real model comes near this, and products of a few such sizes do not overflow.
const MAX_SIZE: u64 = 1 << 20;

#[derive(Clone)]
pub struct Config {
    pub value: Value,
    name: String,
}

impl Config {
    pub fn new(value: Value, name: &str) -> Self {
        Self { value, name: name.to_owned() }
    }

    pub fn section(&self, key: &str) -> Self {
        Self { value: self.value[key].clone(), name: format!("{} {key}", self.name) }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.value[key].as_str()
    }

    pub fn size(&self, key: &str, default: usize) -> Result<usize> {
        if self.value[key].is_null() {
            return Ok(default);
        }
        let size = self.value[key].as_u64().filter(|size| (1..=MAX_SIZE).contains(size));
        Ok(size.with_context(|| {
            format!("{}: {key} is {}, which is not a usable size", self.name, self.value[key])
        })? as usize)
    }

    pub fn number(&self, key: &str, default: f64) -> f64 {
        self.value[key].as_f64().unwrap_or(default)
    }

    pub fn numbers(&self, key: &str) -> Result<Vec<f64>> {
        let numbers = self.value[key]
            .as_array()
            .and_then(|items| items.iter().map(Value::as_f64).collect::<Option<Vec<_>>>());
        numbers
            .filter(|numbers| !numbers.is_empty())
            .with_context(|| format!("{} has no list of numbers under {key}", self.name))
    }

    /// Refuses an option that the engine does not implement, rather than give other actions than upstream.
    pub fn require(&self, key: &str, supported: &[Value]) -> Result<()> {
        let value = &self.value[key];
        ensure!(
            value.is_null() || supported.contains(value),
            "{}: {key} = {value} is unsupported by the built-in engine; \
             time the model through Python instead",
            self.name
        );
        Ok(())
    }

    /// A transformers Llama config; `defaults` gives what it leaves out.
    pub fn llama(&self, defaults: &DecoderSizes) -> Result<DecoderSizes> {
        self.require("model_type", &["llama".into()])?;
        self.require("hidden_act", &["silu".into()])?;
        self.require("rope_scaling", &[])?;
        self.require("attention_bias", &[false.into()])?;
        self.require("mlp_bias", &[false.into()])?;
        let rope = self.section("rope_parameters");
        rope.require("rope_type", &["default".into()])?;
        let (width, query) = (
            self.size("hidden_size", defaults.width)?,
            self.size("num_attention_heads", defaults.heads.query)?,
        );
        Ok(DecoderSizes {
            width,
            layers: self.size("num_hidden_layers", defaults.layers)?.min(1024),
            heads: Heads {
                query,
                key_value: self.size("num_key_value_heads", query)?,
                size: self.size("head_dim", width / query)?,
            },
            mlp: self.size("intermediate_size", defaults.mlp)?,
            norm_epsilon: self.number("rms_norm_eps", defaults.norm_epsilon.into()) as f32,
            rope_base: rope.number("rope_theta", self.number("rope_theta", defaults.rope_base)),
            ..*defaults
        })
    }

    /// A transformers SigLIP config.
    pub fn siglip(&self, defaults: &VitSizes) -> Result<VitSizes> {
        self.require("hidden_act", &["gelu_pytorch_tanh".into()])?;
        Ok(VitSizes {
            layout: VitLayout::Siglip,
            width: self.size("hidden_size", defaults.width)?,
            blocks: self.size("num_hidden_layers", defaults.blocks)?.min(1024),
            heads: self.size("num_attention_heads", defaults.heads)?,
            mlp: self.size("intermediate_size", defaults.mlp)?,
            patch_side: self.size("patch_size", defaults.patch_side)?,
            image_side: self.size("image_size", defaults.image_side)?,
        })
    }
}

/// The defaults of transformers' Llama, which are the sizes of Llama 2 7B.
pub const LLAMA: DecoderSizes = DecoderSizes {
    width: 4096,
    layers: 32,
    heads: Heads { query: 32, key_value: 32, size: 128 },
    mlp: 11_008,
    activation: Activation::Silu,
    norm: NormKind::Rms,
    norm_epsilon: 1e-6,
    rope_base: 10_000.0,
    self_attention_every: 1,
};

pub const SIGLIP_SO400M: VitSizes = VitSizes {
    layout: VitLayout::Siglip,
    width: 1152,
    blocks: 27,
    heads: 16,
    mlp: 4304,
    patch_side: 14,
    image_side: 224,
};
