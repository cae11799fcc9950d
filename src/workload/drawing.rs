//! The embedded frames: a table with a few objects and a gripper, drawn from a fixed seed.

use rand::Rng;
use vlaprof_engine::Frame;
use vlaprof_seeds::stream;

use super::frames::NamedFrame;

const COUNT: usize = 8;
const WIDTH: i32 = 640;
const HEIGHT: i32 = 480;

struct DrawnShape {
    center: (i32, i32),
    half_size: (i32, i32),
    is_round: bool,
    color: [i32; 3],
}

impl DrawnShape {
    fn covers(&self, x: i32, y: i32) -> bool {
        let across = f64::from(x - self.center.0) / f64::from(self.half_size.0);
        let down = f64::from(y - self.center.1) / f64::from(self.half_size.1);
        if self.is_round {
            across * across + down * down <= 1.0
        } else {
            across.abs() <= 1.0 && down.abs() <= 1.0
        }
    }
}

pub fn embedded_frames() -> Vec<NamedFrame> {
    let named = |index: usize| {
        let name = format!("embedded-{index}");
        NamedFrame { frame: draw(&mut stream(0, &[&name])), name }
    };
    (0..COUNT).map(named).collect()
}

fn draw(rng: &mut impl Rng) -> Frame {
    let (horizon, gripper_x) = (rng.random_range(90..170), rng.random_range(160..480));
    let block = |center, half_size, color| DrawnShape { center, half_size, is_round: false, color };
    let mut shapes = vec![block((WIDTH / 2, HEIGHT), (WIDTH, HEIGHT - horizon), [176, 132, 88])];
    for _ in 0..rng.random_range(4..9) {
        let center = (rng.random_range(50..WIDTH - 50), rng.random_range(horizon + 70..HEIGHT - 40));
        let (half_size, is_round) = ((rng.random_range(18..56), rng.random_range(18..48)), rng.random());
        shapes.push(DrawnShape {
            center: (center.0 + 9, center.1 + 7),
            half_size,
            is_round,
            color: [104, 78, 52],
        });
        shapes.push(DrawnShape {
            center,
            half_size,
            is_round,
            color: std::array::from_fn(|_| rng.random_range(20..240)),
        });
    }
    shapes.push(block((gripper_x, 50), (20, 70), [70, 72, 78]));
    shapes.push(block((gripper_x, 126), (48, 9), [48, 50, 54]));
    shapes.extend([-40, 40].map(|offset| block((gripper_x + offset, 160), (7, 34), [36, 36, 40])));

    let mut rgb = Vec::with_capacity((WIDTH * HEIGHT * 3) as usize);
    for (x, y) in (0..HEIGHT).flat_map(|y| (0..WIDTH).map(move |x| (x, y))) {
        let color =
            shapes.iter().rfind(|shape| shape.covers(x, y)).map_or([204, 208, 214], |shape| shape.color);
        let light = rng.random_range(-4..=4) - (x - WIDTH / 3).abs() / 16;
        rgb.extend(color.map(|channel| (channel + light).clamp(0, 255) as u8));
    }
    Frame { width: WIDTH as u32, height: HEIGHT as u32, rgb }
}
