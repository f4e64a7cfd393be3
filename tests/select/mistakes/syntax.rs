use goro::{select, select_biased};

fn main() {
    select! {}
    select! { recv(receiver) => () }
    select! { send(sender) -> _ => () }
    select! { default(1, 2) => () }
    select! { default => (), default => () }
    select_biased! { receive(receiver) -> _ => () }
    select! { recv(receiver) -> _ => 1 default => 2 }
    select! { default => (); }
}
