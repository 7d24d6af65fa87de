//! A single-threaded application: its state is in an `Rc`, and its work runs on a `LocalSet`.

use std::cell::RefCell;
use std::error::Error;
use std::num::ParseIntError;
use std::rc::Rc;
use std::time::Duration;

use exeunt_detached::{Failure, LocalHandlers, Owner};
use tokio::task::{LocalSet, yield_now};

#[derive(Debug, Default, PartialEq)]
struct Form {
    total: u32,
    invalid: u32,
}

async fn parse(field: Rc<str>) -> anyhow::Result<u32> {
    yield_now().await;
    Ok(field.parse()?)
}

async fn submit(fields: &[&str]) -> Result<Form, Box<dyn Error>> {
    let (owner, form) = (Owner::new("form"), Rc::new(RefCell::new(Form::default())));
    for &field in fields {
        let (good, bad) = (Rc::clone(&form), Rc::clone(&form));
        let handlers = LocalHandlers::on_result(move |value: u32| good.borrow_mut().total += value)
            .on_error(move |failure: Failure| {
                let is_invalid = failure.downcast_ref::<ParseIntError>().is_some();
                bad.borrow_mut().invalid += u32::from(is_invalid);
            });
        owner.runner().run_local("parse a field", |_| parse(field.into()), handlers);
    }
    owner.join(Duration::from_secs(60)).await?;
    Ok(form.take())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let form = LocalSet::new().run_until(submit(&["40", "two", "2"])).await?;
    assert_eq!(form, Form { total: 42, invalid: 1 });
    println!("{form:?}");
    Ok(())
}
