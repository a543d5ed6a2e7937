mod browser;
mod page;
mod tmux;
mod top;
