package http1

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func newSender(c *conn) sender {
	if tcp, ok := c.nc.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			s := &socketSender{raw: raw}
			s.onWritable = s.advance
			return s
		}
	}
	return streamSender{c}
}

// A socketSender makes its own system calls: package net has neither MSG_MORE nor a sendfile that
// leaves the position of a shared file alone.
type socketSender struct {
	raw        syscall.RawConn
	onWritable func(fd uintptr) bool // advance, bound once so that no write allocates

	job job
}

// A job is one write: the bytes [off, end) of file, or of data if there is no file.
type job struct {
	data     []byte
	flags    int
	file     *os.File
	off, end int64

	err error
}

func (s *socketSender) send(p []byte, more bool) (int, error) {
	flags := unix.MSG_NOSIGNAL
	if more {
		flags |= unix.MSG_MORE
	}
	n, err := s.run(job{data: p, flags: flags, end: int64(len(p))})
	return int(n), err
}

func (s *socketSender) sendFile(f *os.File, off, n int64) (int64, error) {
	return s.run(job{file: f, off: off, end: off + n})
}

func (s *socketSender) run(j job) (int64, error) {
	s.job = j
	err := s.raw.Write(s.onWritable)
	if err == nil {
		err = s.job.err
	}
	sent := s.job.off - j.off
	s.job = job{}
	return sent, err
}

// advance writes until the job is over or the socket is full, and reports whether it is over.
func (s *socketSender) advance(fd uintptr) bool {
	for j := &s.job; j.off < j.end && j.err == nil; {
		switch n, err := j.write(int(fd)); {
		case err == nil && n > 0:
			j.off += int64(n)
		case err == nil:
			j.err = io.ErrUnexpectedEOF // the file has shrunk
		case errors.Is(err, unix.EAGAIN):
			return false
		case !errors.Is(err, unix.EINTR):
			j.err = err
		}
	}
	return true
}

func (j *job) write(socket int) (int, error) {
	if j.file == nil {
		return sendNow(socket, j.data[j.off:], j.flags)
	}
	off := j.off
	n, err := unix.Sendfile(socket, int(j.file.Fd()), &off, int(j.end-j.off))
	if err != nil && isDiskError(err) {
		err = &os.PathError{Op: "sendfile", Path: j.file.Name(), Err: err}
	}
	return n, err
}

// sendNow writes to a socket that never blocks, and so doesn't tell the scheduler. That would often
// hand the processor to another thread, for a call that is only work.
func sendNow(socket int, p []byte, flags int) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(socket), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), uintptr(flags), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// isDiskError reports whether an error of sendfile is one that only the file can have caused.
func isDiskError(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	switch errno {
	case unix.EIO, unix.EUCLEAN, unix.EBADMSG, unix.EILSEQ, unix.ENODATA, unix.ENODEV, unix.ENXIO, unix.EREMOTEIO, unix.ESTALE:
		return true
	}
	return false
}
