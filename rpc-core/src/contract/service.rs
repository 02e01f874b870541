//! Which methods a service has, as a type.

use super::method::Method;

/// The methods of one service. With it, a call for another service does not compile, and a server
/// that lacks a route does not build.
///
/// ```
/// # use sqs_rpc_core::{Contract, Method, Offers};
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Quote;
/// # impl Method for Quote { const NAME: &'static str = "quote"; type Response = u32; type Error = (); }
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Refund;
/// # impl Method for Refund { const NAME: &'static str = "refund"; type Response = u32; type Error = (); }
/// struct Pricing;
///
/// impl Contract for Pricing {
///     type Methods = (Quote, Refund);
/// }
/// # fn offers<C: Offers<M, P>, M, P>() {}
/// # offers::<Pricing, Refund, _>();
/// ```
pub trait Contract: 'static {
    /// A tuple of up to 32 [`Method`]s. One alone is written `(Quote,)`.
    type Methods: Methods;
}

/// A tuple of [`Method`]s.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of up to 32 methods",
    note = "a single method is written `(Quote,)`"
)]
pub trait Methods {
    /// Their names on the wire.
    const NAMES: &'static [&'static str];
    /// The same types as nested pairs, in which the compiler can search.
    #[doc(hidden)]
    type List;
}

/// Holds for a [`Contract`] that has the method `M`. The compiler works out `Place`.
#[diagnostic::on_unimplemented(
    message = "the service `{Self}` has no method `{M}`",
    label = "not one of its `Contract::Methods`"
)]
pub trait Offers<M, Place>: Contract {}

#[diagnostic::do_not_recommend]
impl<C: Contract, M, Place> Offers<M, Place> for C where
    <C::Methods as Methods>::List: search::Has<M, Place>
{
}

mod search {
    /// `Place` is `()` for the head of a list, and `(Place,)` for that place in its tail. Without
    /// it the two implementations would overlap.
    pub trait Has<M, Place> {}

    impl<M, Tail> Has<M, ()> for (M, Tail) {}
    impl<M, Head, Tail: Has<M, Place>, Place> Has<M, (Place,)> for (Head, Tail) {}
}

macro_rules! tuples {
    () => {
        impl Methods for () {
            const NAMES: &'static [&'static str] = &[];
            type List = ();
        }
    };
    ($head:ident $($tail:ident)*) => {
        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl<$head: Method, $($tail: Method),*> Methods for ($head, $($tail,)*) {
            const NAMES: &'static [&'static str] = &[$head::NAME, $($tail::NAME),*];
            type List = ($head, <($($tail,)*) as Methods>::List);
        }
        tuples!($($tail)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P Q R S T U V W X Y Z AA AB AC AD AE AF);
