import com.solab.iso8583.IsoMessage;
import com.solab.iso8583.IsoType;
import com.solab.iso8583.MessageFactory;
import com.solab.iso8583.parse.FieldParseInfo;
import com.sun.net.httpserver.HttpServer;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.StringJoiner;

/**
 * An acquirer built on j8583. For each encoding it prints two ports: one for links, and one at which
 * it serves its books. It approves only the card that the tests use, and finds a payment again by element 90.
 */
public class Host {
  static class Payment {
    String reference;
    boolean hold;
    long amount, held, captured, released, refunded;
    final Set<String> references = new HashSet<>();
  }

  final MessageFactory<IsoMessage> factory = new MessageFactory<>();
  final Map<String, Payment> approved = new HashMap<>();

  public static void main(String[] encodings) throws Exception {
    InetAddress loopback = InetAddress.getByName("127.0.0.1");
    for (String encoding : encodings) {
      Host host = new Host(encoding);
      ServerSocket links = new ServerSocket(0, 16, loopback);
      HttpServer books = HttpServer.create(new InetSocketAddress(loopback, 0), 0);
      books.createContext("/ledger", exchange -> {
        byte[] body = host.ledger().getBytes();
        exchange.sendResponseHeaders(200, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
      });
      books.start();
      new Thread(() -> host.accept(links)).start();
      System.out.println(links.getLocalPort() + " " + books.getAddress().getPort());
    }
  }

  Host(String encoding) {
    boolean bcd = encoding.equals("bcd");
    String characters = encoding.equals("ebcdic") ? "Cp1047" : "US-ASCII";
    factory.setCharacterEncoding(characters);
    factory.setUseBinaryMessages(bcd);
    factory.setUseBinaryBitmap(!encoding.equals("ascii"));
    factory.setForceStringEncoding(encoding.equals("ebcdic"));
    Map<Integer, FieldParseInfo> guide = new HashMap<>();
    int[][] numeric = {{3, 6}, {4, 12}, {7, 10}, {11, 6}, {12, 6}, {13, 4}, {14, 4}, {25, 2}, {49, 3}, {70, 3}, {90, 42}};
    for (int[] element : numeric) {
      guide.put(element[0], FieldParseInfo.getInstance(IsoType.NUMERIC, element[1], characters, false));
    }
    for (int[] element : new int[][] {{37, 12}, {38, 6}, {41, 8}, {42, 15}, {95, 42}}) {
      guide.put(element[0], FieldParseInfo.getInstance(IsoType.ALPHA, element[1], characters, false));
    }
    guide.put(2, FieldParseInfo.getInstance(bcd ? IsoType.LLBCDBIN : IsoType.LLVAR, 0, characters, false));
    guide.put(48, FieldParseInfo.getInstance(IsoType.LLLVAR, 0, characters, false));
    guide.values().forEach(element -> element.setForceStringDecoding(encoding.equals("ebcdic")));
    for (int type : new int[] {0x100, 0x220, 0x221, 0x420, 0x421, 0x800}) {
      factory.setParseMap(type, guide);
    }
  }

  void accept(ServerSocket links) {
    while (true) {
      try {
        Socket link = links.accept();
        new Thread(() -> {
          try (link) {
            serve(link);
          } catch (IOException end) {
            // The test is done with this link.
          } catch (Exception unreadable) {
            unreadable.printStackTrace();
          }
        }).start();
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }

  void serve(Socket link) throws Exception {
    DataInputStream in = new DataInputStream(link.getInputStream());
    while (true) {
      IsoMessage request = factory.parseMessage(in.readNBytes(in.readUnsignedShort()), 0);
      IsoMessage answer = factory.newMessage((request.getType() & 0xfff0) + 0x10);
      answer.copyFieldsFrom(request, 7, 11, 37, 70);
      answer.setValue(39, decide(request), IsoType.ALPHA, 2);
      if (request.getType() == 0x100) {
        answer.setValue(38, "J8583A", IsoType.ALPHA, 6);
      }
      answer.write(link.getOutputStream(), 2);
    }
  }

  synchronized String decide(IsoMessage request) {
    if (request.getType() == 0x800) {
      return Set.of("001", "301").contains(text(request, 70)) ? "00" : "30";
    }
    long amount = Long.parseLong(text(request, 4));
    if (request.getType() == 0x100) {
      return authorize(request, amount);
    }
    Payment original = approved.get(text(request, 90));
    if (original == null) {
      return "25";
    }
    return request.getType() >> 8 == 4 ? reverse(request, original, amount) : move(request, original, amount);
  }

  String authorize(IsoMessage request, long amount) {
    String seen = String.join("|", text(request, 2), text(request, 14), text(request, 42).trim(), text(request, 48), text(request, 49));
    if (!seen.equals("4111111111111111|2812|M001|9203737|392")) {
      System.err.println("unexpected authorization: " + seen);
      return "30";
    }
    Payment payment = new Payment();
    payment.reference = text(request, 37);
    payment.amount = amount;
    payment.hold = request.hasField(25) && text(request, 25).equals("06");
    payment.held = payment.hold ? amount : 0;
    approved.put("0100" + text(request, 11) + text(request, 7) + "0".repeat(22), payment);
    return amount == 0 ? "85" : "00";
  }

  String reverse(IsoMessage request, Payment original, long amount) {
    long stays = request.hasField(95) ? Long.parseLong(text(request, 95).substring(0, 12)) : 0;
    if (amount != original.amount || stays < original.captured) {
      return "05";
    }
    long freed = Math.max(0, original.held + original.captured - stays);
    original.held -= freed;
    original.released += freed;
    return "00";
  }

  String move(IsoMessage request, Payment original, long amount) {
    if (original.references.contains(text(request, 37))) {
      return "94";
    }
    long charged = original.hold ? original.captured : original.amount;
    if (text(request, 3).equals("200000") && original.refunded + amount <= charged) {
      original.refunded += amount;
    } else if (text(request, 3).equals("000000") && text(request, 38).equals("J8583A") && amount <= original.held) {
      original.held -= amount;
      original.captured += amount;
    } else {
      return "05";
    }
    original.references.add(text(request, 37));
    return "00";
  }

  synchronized String ledger() {
    StringJoiner entries = new StringJoiner(",", "[", "]");
    for (Payment p : approved.values()) {
      entries.add(String.format("{\"reference\":\"%s\",\"held\":%d,\"captured\":%d,\"released\":%d,\"refunded\":%d}",
          p.reference, p.held, p.captured, p.released, p.refunded));
    }
    return entries.toString();
  }

  static String text(IsoMessage message, int element) {
    return message.getField(element).toString();
  }
}
