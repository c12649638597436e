package resp

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/enginetest/poll"
)

func TestEveryCommandNeedsTheToken(t *testing.T) {
	addr := startServer(t, Options{Authenticate: acceptOnly("secret")})
	dial(t, addr).sendCommands("SET k 1", "INFO", "HELLO 3", "AUTH secre", "AUTH secrets", "AUTH admin secret", "HELLO 3 AUTH default wrong", "READONLY", "GET k").
		expect("-NOAUTH", "-NOAUTH", "-NOAUTH", "-WRONGPASS", "-WRONGPASS", "-WRONGPASS", "-WRONGPASS", "-NOAUTH", "-NOAUTH")
	dial(t, addr).sendCommands("AUTH secret", "MGET k a b c d e f g h i j").expect("+OK", "*11\r\n$-1")
	dial(t, addr).sendCommands("HELLO 3 AUTH default secret SETNAME app", "GET k", "CLIENT GETNAME", "HELLO 2", "GET k").expect("%7", "_", "$3\r\napp", "*14", "$-1")
}

func TestHTTPRequestClosesTheConnection(t *testing.T) {
	addr := startServer(t, Options{})
	for _, method := range []string{"GET", "POST", "PUT", "OPTIONS"} {
		c := dial(t, addr)
		c.send(method + " / HTTP/1.1\r\nSET k 1\r\nHost: localhost\r\n\r\nSET k 1\r\n")
		c.expect(closed)
	}
	dial(t, addr).sendCommands("SET version HTTP/1.1", "EXISTS k").expect("+OK", ":0")
}

func TestTLS(t *testing.T) {
	web := httptest.NewTLSServer(http.NotFoundHandler()) // for its certificate
	defer web.Close()
	ln := listen(t)
	serveOn(t, tls.NewListener(ln, &tls.Config{Certificates: web.TLS.Certificates}), openMemoryDB(t, nil), Options{})
	socket, err := tls.Dial("tcp", ln.Addr().String(), web.Client().Transport.(*http.Transport).TLSClientConfig)
	must(t, err)
	c, big := wrap(t, socket), strings.Repeat("v", 8<<20)
	c.send(strings.Repeat(encode("ECHO", big), 4)) // long enough to be read ahead, mid-record
	for range 4 {
		c.expect("$8388608\r\n" + big)
	}
	dial(t, ln.Addr().String()).sendCommands("PING").expect(closed)
}

func TestConnectionsAreCapped(t *testing.T) {
	t.Parallel()
	addr := startServer(t, Options{MaxConnections: 2})
	first, second := dial(t, addr), dial(t, addr)
	first.sendCommands("PING").expect("+PONG")
	second.sendCommands("PING").expect("+PONG")
	dial(t, addr).sendCommands("PING").expect("-ERR max number of clients reached", closed)
	must(t, first.Close())
	poll.Until(t, "a connection slot to be free", func() bool {
		c := dial(t, addr)
		defer c.Close()
		return c.do("PING") == "+PONG\r\n"
	})
}

func TestSlowClientsAreDroppedAndIdleOnesKept(t *testing.T) {
	t.Parallel()
	ln := listen(t)
	s, addr := serveOn(t, ln, openMemoryDB(t, nil), Options{Authenticate: acceptOnly("secret"), Timeout: 2 * time.Second}), ln.Addr().String()
	login := func() *client {
		c := dial(t, addr)
		c.sendCommands("AUTH secret").expect("+OK")
		return c
	}
	idle, nonReader, slowSender, openMulti, unauthenticated := login(), login(), login(), login(), dial(t, addr)
	nonReader.do("SET", "big", strings.Repeat("v", 1<<20))
	nonReader.send(strings.Repeat(encode("GET", "big"), 100))
	openMulti.send(encode("MULTI") + encode("SET", "k", strings.Repeat("v", 2*readSize)))
	slowSender.send("*1\r\n$1000000\r\n")
	poll.Until(t, "all but one to be dropped", func() bool {
		_, _ = slowSender.Write([]byte("x"))
		_, _ = unauthenticated.Write([]byte("PING\r\n"))
		return s.conns.Len() == 1
	})
	idle.sendCommands("EXISTS k").expect(":0")
}

func TestFullBudgetDoesNotAffectSmallCommands(t *testing.T) {
	ln := listen(t)
	s, addr := serveOn(t, ln, openMemoryDB(t, nil), Options{MaxBuffered: 1 << 20, Timeout: poll.Timeout}), ln.Addr().String()
	c, largeSender, value := dial(t, addr), dial(t, addr), strings.Repeat("v", 200_000)
	c.send(encode("SET", "big", value) + encode("SET", "spare", value))
	c.expect("+OK", "+OK")
	c.sendCommands("PING").expect("+PONG")
	largeSender.send("*1\r\n$2000000\r\n" + strings.Repeat("x", 600_000))
	poll.Until(t, "the large command to be buffered", func() bool { return s.budget.Used() > 1_000_000 })

	c.sendCommands("ZINCRBY z 1 a", "MULTI", "ZCARD z", "EXEC").expect("$1\r\n1", "+OK", "+QUEUED", "*1\r\n:1")
	c.sendCommands("GET big").expect("-TRYAGAIN")
	c.sendCommands("INCR n", "GETDEL spare", "GET big", "INCR n").expect(":1", "-APPLIED ", "-TRYAGAIN_EACH ", ":2")
	c.send(encode("RPUSH", "other", value, "a", value) + encode("INCR", "n"))
	c.expect("-TRYAGAIN_EACH ", ":3")

	must(t, largeSender.Close())
	poll.Until(t, "the budget to be released", func() bool { return c.do("GET", "big")[0] == '$' })
	c.sendCommands("EXISTS other").expect(":0")
}

// The two handshakes below were read from RedisHandshake.java of Lettuce 7.8,
// and from on_connect_check_health in connection.py of redis-py 8.0. Both
// ignore an error from MAINT_NOTIFICATIONS.

const maintNotifications = "CLIENT MAINT_NOTIFICATIONS on moving-endpoint-type internal-ip"

func helloReply(id string) string {
	return "%7\r\n$6\r\nserver\r\n$5\r\nrankd\r\n$7\r\nversion\r\n$5\r\n7.2.4\r\n$5\r\nproto\r\n:3\r\n$2\r\nid\r\n:" + id +
		"\r\n$4\r\nmode\r\n$10\r\nstandalone\r\n$4\r\nrole\r\n$6\r\nmaster\r\n$7\r\nmodules\r\n*0\r\n"
}

func TestLettuceAndSpring(t *testing.T) {
	for token, hello := range map[string]string{"": "HELLO 3", "secret": "HELLO 3 AUTH default secret SETNAME app"} {
		c := dial(t, startServer(t, Options{Authenticate: acceptOnly(token)}))
		c.sendCommands(hello).expect(helloReply("1")) // it casts id to a number, and version, mode and role to strings
		c.sendCommands("CLIENT SETINFO lib-name Lettuce(spring-data-redis_v4.0.0)", "CLIENT SETINFO lib-ver 7.8.0.RELEASE/b0bcdd8").expect("+OK", "+OK")
		c.sendCommands(maintNotifications).expect("-ERR unknown subcommand")

		// Spring's default serializer gives binary keys, and Java prints scores its own way.
		day, week := "\xac\xed\x00\x05t\x00\x03day", "\xac\xed\x00\x05t\x00\x04week"
		c.send(encode("ZADD", day, "1.0", "a", "1.0E7", "b") + encode("ZINCRBY", week, "-1.0", "a") + encode("ZUNIONSTORE", week, "2", week, day) +
			encode("ZREVRANGEBYSCORE", week, "+inf", "-inf", "WITHSCORES"))
		c.expect(":2", ",-1\r\n", ":2", "*2\r\n*2\r\n$1\r\nb\r\n,10000000\r\n*2\r\n$1\r\na\r\n,0\r\n")
	}
}

func TestRedisPy(t *testing.T) {
	for token, hello := range map[string]string{"": "HELLO 3", "secret": "HELLO 3 AUTH default secret"} {
		c := dial(t, startServer(t, Options{Authenticate: acceptOnly(token)}))
		c.sendCommands(hello).expect(helloReply("1")) // it insists that proto is 3
		c.sendCommands(maintNotifications).expect("-ERR unknown subcommand")
		for _, command := range []string{"CLIENT SETNAME app", "CLIENT SETINFO LIB-NAME redis-py", "CLIENT SETINFO LIB-VER 8.0.0"} {
			c.sendCommands(command).expect("+OK\r\n")
		}
		c.sendCommands("PING").expect("+PONG")
		if info := c.do("CLIENT", "INFO"); !strings.Contains(info, " name=app db=0 user=default resp=3 lib-name=redis-py lib-ver=8.0.0\n") {
			t.Errorf("CLIENT INFO = %q", info)
		}
	}
}

// Short commands with long replies must not accumulate outside the budget.
func TestLocalRepliesAreSentIncrementally(t *testing.T) {
	for token, command := range map[string]string{"": "COMMAND", "secret": "HELLO"} {
		c := newConn(New(openMemoryDB(t, nil), Options{Authenticate: acceptOnly(token)}), nil, 1)
		sent, most := 0, 0
		c.out.spill = func() { sent, c.out.buf = sent+len(c.out.buf), c.out.buf[:0] }
		for range readSize / len(command) {
			c.handle([][]byte{[]byte(command)}, len(command))
			most = max(most, len(c.localReplies.buf)+len(c.out.buf))
		}
		if sent == 0 || most > 2*writeSize {
			t.Errorf("a run of %s sent %d bytes and held %d", command, sent, most)
		}
	}
}

func TestASilentTLSClientPastTheCapIsDropped(t *testing.T) {
	ln := listen(t)
	s := serveOn(t, tls.NewListener(ln, &tls.Config{}), openMemoryDB(t, nil), Options{MaxConnections: 1, Timeout: 50 * time.Millisecond})
	dial(t, ln.Addr().String()) // idle, so it stays
	poll.Until(t, "the first client", func() bool { return s.conns.Len() == 1 })
	silent := dial(t, ln.Addr().String())
	silent.send("")
	silent.expect(closed)
}
