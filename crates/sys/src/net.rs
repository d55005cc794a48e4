//! Non-blocking connections over TCP, Unix sockets and pipes.
//!
//! A write to a closed peer returns an error and raises no signal, because Rust programs ignore
//! SIGPIPE.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use hotcold_model::wire::load::Route;
use hotcold_model::wire::server::Address;
use hotcold_model::{Context, Problem};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown,
};
use socket2::{Domain, SockAddr, Socket, Type};

/// Every kernel cuts this down to its own `somaxconn`.
const BACKLOG: i32 = 65_535;

/// One end of a connection: a socket, or a pipe in each direction.
#[derive(Debug)]
pub struct Stream {
    input: OwnedFd,
    pipe_output: Option<OwnedFd>,
}

/// A socket that is connected already.
impl From<OwnedFd> for Stream {
    fn from(socket: OwnedFd) -> Self {
        Self { input: socket, pipe_output: None }
    }
}

impl Stream {
    /// Begins to connect. Until the connection is established, [`Self::send`] returns `WouldBlock`
    /// or the connect's error.
    ///
    /// `WouldBlock` from this function means that a local listener's queue is full. Closing a TCP
    /// stream resets it, so that no port lingers in TIME_WAIT.
    pub fn connect(Route { to: address, from, is_crowded }: &Route) -> io::Result<Self> {
        let (socket, target) = socket_for(address)?;
        if *is_crowded {
            use_every_port(&socket);
        }
        if let Some(source) = from {
            // Let connect choose the port, so that each server can be reached from the same port. A
            // port that bind chose could be used for only one connection.
            #[cfg(target_os = "linux")]
            nix::sys::socket::setsockopt(
                &socket,
                nix::sys::socket::sockopt::IpBindAddressNoPort,
                &true,
            )?;
            socket.bind(&SocketAddr::new(*source, 0).into())?;
        }
        if let Address::Tcp(_) = address {
            socket.set_tcp_nodelay(true)?;
            socket.set_linger(Some(Duration::ZERO))?;
        }
        match socket.connect(&target) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ if matches!(address, Address::Pipe(_)) => hand_over_pipes(&socket),
            _ => Ok(OwnedFd::from(socket).into()),
        }
    }

    /// The descriptor to watch for reading.
    pub fn input(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }

    /// The descriptor to watch for writing, which for a socket is the same.
    pub fn output(&self) -> BorrowedFd<'_> {
        self.pipe_output.as_ref().unwrap_or(&self.input).as_fd()
    }

    /// Whether input and output are two descriptors.
    pub fn is_pipe(&self) -> bool {
        self.pipe_output.is_some()
    }

    /// Whether the peer's kernel has yet to take some of what was sent. Only Linux says.
    #[allow(unsafe_code)]
    pub fn has_unacknowledged(&self) -> bool {
        #[cfg(target_os = "linux")]
        {
            let (socket, mut bytes) =
                (std::os::fd::AsRawFd::as_raw_fd(&self.input), 0 as libc::c_int);
            // SAFETY: the call writes one int through the pointer.
            unsafe { libc::ioctl(socket, libc::TIOCOUTQ, &mut bytes) == 0 && bytes > 0 }
        }
        #[cfg(not(target_os = "linux"))]
        false
    }

    /// One read.
    #[inline]
    pub fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(match self.pipe_output {
            None => rustix::net::recv(&self.input, buffer, RecvFlags::empty())?.0,
            Some(_) => rustix::io::read(&self.input, buffer)?,
        })
    }

    /// One write.
    #[inline(always)]
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        let sent = match &self.pipe_output {
            None => rustix::net::send(&self.input, bytes, SendFlags::empty()),
            Some(pipe) => rustix::io::write(pipe, bytes),
        };
        match sent {
            // The BSDs return this while a connect is in progress.
            Err(rustix::io::Errno::NOTCONN) => {
                match rustix::net::sockopt::socket_error(&self.input)? {
                    Ok(()) => Err(io::ErrorKind::WouldBlock.into()),
                    Err(error) => Err(error.into()),
                }
            }
            // macOS returns this after a failed connect, and keeps the cause in the socket.
            Err(rustix::io::Errno::PIPE) if !cfg!(target_os = "linux") && !self.is_pipe() => {
                let cause = rustix::net::sockopt::socket_error(&self.input)?.err();
                Err(cause.unwrap_or(rustix::io::Errno::PIPE).into())
            }
            other => Ok(other?),
        }
    }

    /// Tells a socket's peer that nothing more will be sent. Fails on pipes.
    pub fn shut_output(&self) -> io::Result<()> {
        Ok(rustix::net::shutdown(&self.input, Shutdown::Write)?)
    }

    /// Ends a socket in both directions, which wakes whatever waits for it.
    pub fn hang_up(&self) {
        // It fails only on a pipe, or if the connection has ended already.
        let _ = rustix::net::shutdown(&self.input, Shutdown::Both);
    }

    /// Makes reads and writes wait, for a thread that has nothing else to do.
    pub fn set_blocking(&self) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&self.input, false)?;
        Ok(self.pipe_output.iter().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, false))?)
    }
}

impl io::Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(bytes)
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        match parts {
            [only] => self.send(only),
            _ => Ok(rustix::io::writev(self.output(), parts)?),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Since Linux 6.8, a socket with a port range of its own tries odd ports as soon as even ones. Otherwise
/// each connect takes milliseconds once the even ones are used up. The system's range still applies.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn use_every_port(socket: &Socket) {
    use std::os::fd::AsRawFd;
    const IP_LOCAL_PORT_RANGE: libc::c_int = 51;
    let widest: u32 = 0xFFFF_0001;
    // SAFETY: the kernel reads four bytes of `widest`. An older kernel refuses, which changes nothing.
    unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_IP,
            IP_LOCAL_PORT_RANGE,
            (&raw const widest).cast(),
            4,
        )
    };
}

#[cfg(not(target_os = "linux"))]
fn use_every_port(_socket: &Socket) {}

fn socket_for(address: &Address) -> io::Result<(Socket, SockAddr)> {
    let (domain, kind, target) = match address {
        Address::Tcp(address) => {
            (Domain::for_address(*address), Type::STREAM, SockAddr::from(*address))
        }
        Address::Unix(path) => (Domain::UNIX, Type::STREAM, SockAddr::unix(path)?),
        Address::Pipe(path) => (Domain::UNIX, Type::DGRAM, SockAddr::unix(path)?),
    };
    #[cfg(not(target_os = "macos"))]
    let socket = Socket::new(domain, kind.nonblocking(), None)?;
    #[cfg(target_os = "macos")]
    let socket = Socket::new(domain, kind, None)
        .and_then(|socket| socket.set_nonblocking(true).map(|()| socket))?;
    Ok((socket, target))
}

fn bound_socket(address: &Address, shares_port: bool) -> io::Result<Socket> {
    let (socket, target) = socket_for(address)?;
    if let Address::Tcp(_) = address {
        socket.set_reuse_address(true)?;
        // Accepted sockets inherit this, which saves a system call on each.
        socket.set_tcp_nodelay(true)?;
    }
    if shares_port {
        #[cfg(target_os = "freebsd")]
        socket.set_reuse_port_lb(true)?;
        #[cfg(not(target_os = "freebsd"))]
        socket.set_reuse_port(true)?;
    }
    socket.bind(&target).map(|()| socket)
}

/// Makes two pipes, and sends the far ends to the listener in one datagram.
fn hand_over_pipes(listener: &Socket) -> io::Result<Stream> {
    let (request_reader, request_writer) = io::pipe()?;
    let (reply_reader, reply_writer) = io::pipe()?;
    let far = [request_reader.as_fd(), reply_writer.as_fd()];
    for end in far.into_iter().chain([reply_reader.as_fd(), request_writer.as_fd()]) {
        rustix::io::ioctl_fionbio(end, true)?;
    }
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(&far));
    match rustix::net::sendmsg(listener, &[IoSlice::new(&[0])], &mut rights, SendFlags::empty()) {
        // This is how the BSDs report a full queue.
        Err(rustix::io::Errno::NOBUFS) => Err(io::ErrorKind::WouldBlock.into()),
        Err(error) => Err(error.into()),
        Ok(_) => {
            Ok(Stream { input: reply_reader.into(), pipe_output: Some(request_writer.into()) })
        }
    }
}

/// A non-blocking source of connections.
#[derive(Debug)]
pub struct Listener {
    socket: Socket,
    address: Address,
}

impl Listener {
    /// Listens at an address. Port 0 takes a free one.
    pub fn bind(address: &Address) -> Result<Self, Problem> {
        Self::explained(address, Self::try_bind(address, false))
    }

    /// So many listeners at one TCP address. The kernel spreads new connections over them.
    pub fn bind_group(address: &Address, count: u32) -> Result<Vec<Self>, Problem> {
        // The group would silently join that of another server, so check that the port is free.
        if matches!(address, Address::Tcp(socket) if socket.port() != 0) {
            Self::explained(address, bound_socket(address, false))?;
        }
        let mut group: Vec<Self> = Vec::new();
        for _ in 0..count {
            let address = group.first().map_or(address, Self::address);
            group.push(Self::explained(address, Self::try_bind(address, true))?);
        }
        Ok(group)
    }

    fn explained<T>(address: &Address, bound: io::Result<T>) -> Result<T, Problem> {
        let remedy = match bound.as_ref().map_err(io::Error::kind) {
            Err(io::ErrorKind::AddrInUse) if !matches!(address, Address::Tcp(_)) => {
                "remove that file, if no server is using it"
            }
            Err(io::ErrorKind::AddrInUse) => {
                "another program has it: choose another port, or port 0 for any free one"
            }
            Err(io::ErrorKind::PermissionDenied) => {
                "ports below 1024 need root: choose a higher one"
            }
            _ if bound
                .as_ref()
                .is_err_and(|error| error.raw_os_error() == Some(libc::EAFNOSUPPORT)) =>
            {
                "the kernel was built or booted without this transport: use another"
            }
            _ => "use an address that this machine has, such as 127.0.0.1:8080",
        };
        bound.cannot_with_remedy(format!("listen on {address}"), remedy)
    }

    fn try_bind(address: &Address, shares_port: bool) -> io::Result<Self> {
        let socket = bound_socket(address, shares_port)?;
        if !matches!(address, Address::Pipe(_)) {
            socket.listen(BACKLOG)?;
        }
        let address =
            socket.local_addr()?.as_socket().map_or_else(|| address.clone(), Address::Tcp);
        Ok(Self { socket, address })
    }

    /// Where it listens, with the real port.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The next connection, non-blocking itself, or `WouldBlock`.
    pub fn accept(&self) -> io::Result<Stream> {
        if let Address::Pipe(_) = self.address {
            return self.accept_pipes();
        }
        #[cfg(not(target_os = "macos"))]
        let socket = rustix::net::accept_with(&self.socket, rustix::net::SocketFlags::NONBLOCK)?;
        // On macOS, an accepted socket inherits the listener's non-blocking mode.
        #[cfg(target_os = "macos")]
        let socket = rustix::net::accept(&self.socket)?;
        Ok(socket.into())
    }

    fn accept_pipes(&self) -> io::Result<Stream> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        rustix::net::recvmsg(
            &self.socket,
            &mut [IoSliceMut::new(&mut [0])],
            &mut rights,
            RecvFlags::empty(),
        )?;
        if let Some(RecvAncillaryMessage::ScmRights(mut ends)) = rights.drain().next()
            && let (Some(input), Some(output)) = (ends.next(), ends.next())
        {
            return Ok(Stream { input, pipe_output: Some(output) });
        }
        Err(io::ErrorKind::ConnectionAborted.into())
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
