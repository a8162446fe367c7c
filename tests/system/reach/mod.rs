//! A run that is lent to containers and to another machine, with real engines and a real sshd.

mod attach;
mod compose;
mod desk;
mod real_azure_script;
mod refusals;
mod run;
mod ssh;
mod tools;
