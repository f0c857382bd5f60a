//! The types that arrays and matrices hold.

use num_complex::{Complex, Complex32, Complex64};

/// A type that an [`Array`](crate::Array) can hold. Sealed.
pub trait Element: sealed::Plain {}

/// `f32`, `f64`, [`Complex32`] or [`Complex64`]. Sealed.
pub trait Scalar: Element + sealed::Arithmetic {
    /// The type of its parts.
    type Real: Scalar;

    /// NumPy's name for the type, such as `float64`.
    const NAME: &'static str;
    /// Whether values have an imaginary part.
    const IS_COMPLEX: bool;

    /// The value nearest to `re + i im`. A real type ignores `im`.
    fn from_parts(re: f64, im: f64) -> Self;
    /// The real part.
    fn re(self) -> f64;
    /// The imaginary part.
    fn im(self) -> f64;
}

/// `i32`, `u32`, `i64` or `u64`: an index as the caller stores it. Sealed.
pub trait Index: Element + Into<i128> {}

pub(crate) mod sealed {
    use super::Scalar;

    /// Bytes with the same meaning in Rust and in a kernel.
    pub trait Plain: bytemuck::Pod + Send + Sync + std::fmt::Debug {
        const CUDA_TYPE: &'static str;
    }

    pub trait Arithmetic: num_traits::NumAssign + std::ops::Neg<Output = Self> + Copy {
        /// The double-precision type of the same kind, in which sums are taken.
        type Wide: Scalar<Wide = Self::Wide>;
        /// The single-precision type of the same kind.
        type Single: Scalar;
        const EPSILON: f64;
    }
}

/// Arithmetic that reads the same for real and complex values. Mirrors `cuda/scalar.cuh`.
pub(crate) trait Math: Scalar {
    #[inline(always)]
    fn real(value: f64) -> Self {
        Self::from_parts(value, 0.0)
    }

    #[inline(always)]
    fn cast<U: Scalar>(self) -> U {
        U::from_parts(self.re(), self.im())
    }

    #[inline(always)]
    fn widen(self) -> Self::Wide {
        self.cast()
    }

    #[inline(always)]
    fn conj(self) -> Self {
        Self::from_parts(self.re(), -self.im())
    }

    #[inline(always)]
    fn scaled(self, factor: f64) -> Self {
        Self::from_parts(self.re() * factor, self.im() * factor)
    }

    #[inline(always)]
    fn magnitude(self) -> f64 {
        if Self::IS_COMPLEX { self.re().hypot(self.im()) } else { self.re().abs() }
    }

    #[inline(always)]
    fn squared_magnitude(self) -> f64 {
        let re = self.re() * self.re();
        if Self::IS_COMPLEX { re + self.im() * self.im() } else { re }
    }

    #[inline(always)]
    fn is_finite(self) -> bool {
        self.re().is_finite() && self.im().is_finite()
    }

    /// Unlike `==`, this tells 0 from -0. NaN equals nothing.
    #[inline(always)]
    fn is_identical(self, other: Self) -> bool {
        self == other && bytemuck::bytes_of(&self) == bytemuck::bytes_of(&other)
    }

    /// `self / divisor`, without the overflow of the textbook complex quotient.
    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        if Self::IS_COMPLEX {
            let scale = 1.0 / divisor.re().abs().max(divisor.im().abs());
            self.scaled(scale) / divisor.scaled(scale)
        } else {
            self / divisor
        }
    }
}

impl<T: Scalar> Math for T {}

/// Lets arrays hold a `#[repr(C)]` type that kernels know by the given name.
macro_rules! element {
    ($($type:ty => $cuda:literal),+ $(,)?) => {$(
        impl $crate::scalar::sealed::Plain for $type {
            const CUDA_TYPE: &'static str = $cuda;
        }
        impl $crate::scalar::Element for $type {}
    )+};
}
pub(crate) use element;

element! {
    u8 => "u8", i8 => "i8", i32 => "i32", u32 => "u32", i64 => "i64", u64 => "u64",
    f32 => "float", f64 => "double",
    Complex32 => "Complex<float>", Complex64 => "Complex<double>",
    Complex<i32> => "Complex<i32>", Complex<i64> => "Complex<i64>",
}

impl Index for i32 {}
impl Index for u32 {}
impl Index for i64 {}
impl Index for u64 {}

macro_rules! scalars {
    ($real:ty, $real_name:literal, $complex:ty, $complex_name:literal) => {
        impl Scalar for $real {
            type Real = $real;
            const NAME: &'static str = $real_name;
            const IS_COMPLEX: bool = false;

            #[inline(always)]
            fn from_parts(re: f64, _: f64) -> Self {
                re as $real
            }
            #[inline(always)]
            fn re(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn im(self) -> f64 {
                0.0
            }
        }

        impl sealed::Arithmetic for $real {
            type Wide = f64;
            type Single = f32;
            const EPSILON: f64 = <$real>::EPSILON as f64;
        }

        impl Scalar for $complex {
            type Real = $real;
            const NAME: &'static str = $complex_name;
            const IS_COMPLEX: bool = true;

            #[inline(always)]
            fn from_parts(re: f64, im: f64) -> Self {
                Self::new(re as $real, im as $real)
            }
            #[inline(always)]
            fn re(self) -> f64 {
                self.re.into()
            }
            #[inline(always)]
            fn im(self) -> f64 {
                self.im.into()
            }
        }

        impl sealed::Arithmetic for $complex {
            type Wide = Complex64;
            type Single = Complex32;
            const EPSILON: f64 = <$real>::EPSILON as f64;
        }
    };
}

scalars!(f32, "float32", Complex32, "complex64");
scalars!(f64, "float64", Complex64, "complex128");
