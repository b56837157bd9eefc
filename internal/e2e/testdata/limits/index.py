# A search service with a mapped index of 120 MB. Each request holds 4 MB while it waits for
# another service, so under a memory limit many of them push the index out to disk.
import http.server, mmap, os, random, sys, tempfile, threading, time

SIZE = 120 << 20
file = tempfile.TemporaryFile(dir="/var/tmp")  # /tmp may have no disk
for _ in range(SIZE >> 20):
    file.write(os.urandom(1 << 20))
file.flush()
os.fsync(file.fileno())
index = mmap.mmap(file.fileno(), SIZE, prot=mmap.PROT_READ)
index.madvise(mmap.MADV_RANDOM)
sum(index[::mmap.PAGESIZE])
workers = threading.Semaphore(30)  # more would have it killed


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        with workers, mmap.mmap(-1, 4 << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE):
            time.sleep(0.4)
            sum(index[random.randrange(SIZE)] for _ in range(400))
        self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")


http.server.ThreadingHTTPServer.request_queue_size = 1000
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
