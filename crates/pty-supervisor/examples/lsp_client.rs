//! A client in the style of the Language Server Protocol: messages with a `Content-Length` header,
//! read through a `BufReader`. The server is `cat`, so each request is its own reply.

use std::error::Error;

use exeunt_pty_supervisor::detached::Owner;
use exeunt_pty_supervisor::{Grouping, Input, Output, Spec, Stdin, Stream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

async fn send(server: &mut Input, body: &str) -> Result<(), Box<dyn Error>> {
    let message = format!("Content-Length: {}\r\n\r\n{body}", body.len());
    Ok(server.write_all(message.as_bytes()).await?)
}

/// The next message, or `None` once the server has closed its output.
async fn receive(server: &mut BufReader<Output>) -> Result<Option<String>, Box<dyn Error>> {
    let (mut header, mut length) = (String::new(), 0);
    while header != "\r\n" {
        header.clear();
        if server.read_line(&mut header).await? == 0 {
            return Ok(None);
        }
        if let Some(value) = header.strip_prefix("Content-Length:") {
            length = value.trim().parse()?;
        }
    }
    let mut body = vec![0; length];
    server.read_exact(&mut body).await?;
    Ok(Some(String::from_utf8(body)?))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let owner = Owner::new("language client");
    let spec = Spec::new("cat").pipes(Stdin::Piped, Grouping::OwnSession);
    let mut server = spec.spawn(&owner.runner())?;
    let mut requests = server.take_input().ok_or("the input is piped")?;
    let mut replies = BufReader::new(server.take_output(Stream::Stdout).ok_or("so is the output")?);
    // Every stream has to be read, or a server that logs much would block.
    let mut log = server.take_output(Stream::Stderr).ok_or("so are the errors")?;
    owner.runner().run_detached("read the server's log", |_| async move {
        tokio::io::copy(&mut log, &mut tokio::io::sink()).await.map(drop)
    });

    // The second is larger than both pipes, so it is written while the reply is read.
    for request in [r#"{"id":1,"method":"initialize"}"#, &format!("{:?}", "x".repeat(1 << 20))] {
        let ((), reply) = tokio::try_join!(send(&mut requests, request), receive(&mut replies))?;
        assert!(reply.as_deref() == Some(request));
        println!("{} bytes came back", request.len());
    }
    requests.send_eof().await?;
    assert_eq!(receive(&mut replies).await?, None);
    println!("the server ended with {}", server.reap().await?);
    Ok(())
}
