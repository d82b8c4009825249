package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"
)

// commandMeter is a proxy that measures the CPU time which Redis spends on each command. SLOWLOG
// cannot, since it also counts the time in which Redis waits for a core. The proxy sends each
// command in a transaction between two INFO commands, which give the CPU time of Redis's main thread.
// That slows the client, so no rate is measured through it.
type commandMeter struct {
	listener net.Listener

	mutex   sync.Mutex
	count   int
	longest time.Duration
	slowest string // the start of the command that took longest
}

const (
	infoCPU       = "*2\r\n$4\r\nINFO\r\n$3\r\ncpu\r\n"
	beforeCommand = "*1\r\n$5\r\nMULTI\r\n" + infoCPU
	afterCommand  = infoCPU + "*1\r\n$4\r\nEXEC\r\n"
)

func startCommandMeter(redisAddr string) *commandMeter {
	m := &commandMeter{listener: must(net.Listen("tcp", "127.0.0.1:0"))}
	go func() {
		for {
			client, err := m.listener.Accept()
			if err != nil {
				return
			}
			server, sent := must(net.Dial("tcp", redisAddr)), make(chan string, 1<<16)
			go forwardCommands(client, server, sent)
			go m.forwardReplies(server, client, sent)
		}
	}()
	return m
}

func (m *commandMeter) addr() string { return m.listener.Addr().String() }

// stop returns how many commands there were, and the slowest with its time.
func (m *commandMeter) stop() (count int, longest time.Duration, slowest string) {
	_ = m.listener.Close()
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.count, m.longest, m.slowest
}

// forwardCommands tells sent the start of each command, or "" for one that it does not measure.
func forwardCommands(client, server net.Conn, sent chan<- string) {
	defer close(sent)
	in := bufio.NewReaderSize(client, 64<<10)
	for buffer := []byte(beforeCommand); ; {
		var err error
		if buffer, err = appendValue(buffer[:len(beforeCommand)], in); err != nil {
			return
		}
		command := buffer[len(beforeCommand):]
		start := string(command[:min(len(command), 300)])
		// These set a connection up. Redis may not know them, which would abort a transaction.
		if name := commandName(start); name == "HELLO" || name == "CLIENT" {
			start = ""
		} else {
			buffer = append(buffer, afterCommand...)
			command = buffer
		}
		sent <- start
		if _, err := server.Write(command); err != nil {
			return
		}
	}
}

func commandName(command string) string { return strings.ToUpper(strings.Fields(command)[2]) }

func (m *commandMeter) forwardReplies(server, client net.Conn, sent <-chan string) {
	defer func() { _, _ = server.Close(), client.Close() }()
	in := bufio.NewReaderSize(server, 64<<10)
	next := func() []byte { return must(appendValue(nil, in)) }
	for command := range sent {
		if command == "" {
			_, _ = client.Write(next())
			continue
		}
		for range 4 { // the replies to MULTI and to the three commands that it queues
			next()
		}
		expect("the start of EXEC's reply", must(in.ReadString('\n')), "*3\r\n")
		before, reply, after := next(), next(), next()
		m.note(command, mainThreadCPU(after)-mainThreadCPU(before))
		_, _ = client.Write(reply) // the client may have been stopped
	}
}

func (m *commandMeter) note(command string, took time.Duration) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.count++
	if took > m.longest {
		m.longest, m.slowest = took, command
	}
}

func mainThreadCPU(info []byte) (total time.Duration) {
	for _, name := range []string{"used_cpu_sys_main_thread:", "used_cpu_user_main_thread:"} {
		_, rest, _ := bytes.Cut(info, []byte(name))
		seconds, _, _ := bytes.Cut(rest, []byte("\r"))
		total += must(time.ParseDuration(string(seconds) + "s"))
	}
	return total
}

// appendValue appends the next value of Redis's protocol, as it was sent.
func appendValue(dst []byte, in *bufio.Reader) ([]byte, error) {
	for left := 1; left > 0; left-- {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return nil, err
		}
		dst = append(dst, line...)
		kind := line[0]
		if !strings.ContainsRune("*~%$=", rune(kind)) {
			continue
		}
		size, err := strconv.Atoi(string(line[1 : len(line)-2]))
		switch {
		case err != nil:
			return nil, fmt.Errorf("reading %q: %w", line, err)
		case size < 0:
		case kind == '%':
			left += 2 * size
		case kind == '*' || kind == '~':
			left += size
		default:
			dst = append(dst, make([]byte, size+2)...)
			if _, err := io.ReadFull(in, dst[len(dst)-size-2:]); err != nil {
				return nil, err
			}
		}
	}
	return dst, nil
}
