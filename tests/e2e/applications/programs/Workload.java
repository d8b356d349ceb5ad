import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.security.MessageDigest;
import java.security.SecureRandom;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;

/** Exercises the parts of a JVM that lean on the kernel, and prints one line for each. */
public class Workload {
    private static final int SIZE = 1 << 20;

    public static void main(String[] arguments) throws Exception {
        System.out.println("threads " + threads());
        System.out.println("faults " + faults());
        System.out.println("files " + files());
        System.out.println("sockets " + sockets());
        System.out.println("subprocesses " + subprocesses());
        System.out.println("security " + security());
        System.out.println("processors " + Runtime.getRuntime().availableProcessors());
    }

    /** Allocates enough that the collector has to stop the threads. */
    private static long threads() throws Exception {
        Callable<Long> task = () -> {
            long total = 0;
            for (int step = 0; step < 2000; step++) {
                total += "x".repeat(10000).length();
            }
            System.gc();
            return total;
        };
        var pool = Executors.newFixedThreadPool(4);
        long total = 0;
        for (var result : pool.invokeAll(Collections.nCopies(8, task))) {
            total += result.get();
        }
        pool.shutdown();
        return total;
    }

    private static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    /** The JVM learns of both through SIGSEGV. */
    private static String faults() {
        var caught = new StringBuilder();
        try {
            descend(0);
        } catch (StackOverflowError error) {
            caught.append("overflow");
        }
        try {
            caught.append(System.getProperty("no.such.property").length());
        } catch (NullPointerException error) {
            caught.append(" null");
        }
        return caught.toString();
    }

    private static String files() throws Exception {
        var path = Files.createFile(Path.of("mapped"));
        try (var channel = FileChannel.open(path, StandardOpenOption.READ, StandardOpenOption.WRITE);
                var lock = channel.lock()) {
            var mapping = channel.map(FileChannel.MapMode.READ_WRITE, 0, SIZE);
            mapping.put(SIZE - 1, (byte) 7);
            mapping.force();
        }
        byte[] copy = Files.readAllBytes(Files.copy(path, Path.of("copy")));
        return copy.length + " " + copy[SIZE - 1];
    }

    private static long sockets() throws Exception {
        var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), 0);
        try (var listener = ServerSocketChannel.open().bind(address); var selector = Selector.open()) {
            var sender = new FutureTask<Void>(() -> {
                try (var socket = SocketChannel.open(listener.getLocalAddress());
                        var file = FileChannel.open(Path.of("copy"))) {
                    for (long sent = 0; sent < SIZE; ) {
                        sent += file.transferTo(sent, SIZE - sent, socket);
                    }
                }
                return null;
            });
            new Thread(sender).start();
            var peer = listener.accept();
            peer.configureBlocking(false).register(selector, SelectionKey.OP_READ);
            var buffer = ByteBuffer.allocateDirect(SIZE + 1);
            while (peer.read(buffer) >= 0) {
                selector.select();
                selector.selectedKeys().clear();
            }
            sender.get();
            return buffer.position();
        }
    }

    private static String subprocesses() throws Exception {
        var filter = new ProcessBuilder("sh", "-c", "tr a-z A-Z; exit 3").start();
        try (var input = filter.getOutputStream()) {
            input.write("piped".getBytes());
        }
        var sleeper = new ProcessBuilder("sleep", "60").start();
        long children = ProcessHandle.current().children().filter(child -> child.pid() == sleeper.pid()).count();
        sleeper.destroy();
        var output = new String(filter.getInputStream().readAllBytes());
        return output + " " + filter.waitFor() + " " + children + " " + sleeper.waitFor();
    }

    /** The providers are listed under /etc. */
    private static int security() throws Exception {
        return MessageDigest.getInstance("SHA-256").digest(new SecureRandom().generateSeed(8)).length;
    }
}
