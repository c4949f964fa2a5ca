import com.solab.iso8583.IsoMessage;
import com.solab.iso8583.IsoType;
import com.solab.iso8583.MessageFactory;
import com.solab.iso8583.parse.FieldParseInfo;
import java.io.DataInputStream;
import java.io.EOFException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.HashMap;
import java.util.Map;

/**
 * An acquirer built on j8583. For each encoding in turn it prints a port and serves one link there.
 * It approves only the payment that the test describes, and finds it again by element 90.
 */
public class Host {
  final MessageFactory<IsoMessage> factory = new MessageFactory<>();
  final Map<String, Long> approved = new HashMap<>();

  public static void main(String[] encodings) throws Exception {
    for (String encoding : encodings) {
      try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
        System.out.println(server.getLocalPort());
        try (Socket link = server.accept()) {
          new Host(encoding).serve(link);
        } catch (EOFException end) {
          // The test is done with this encoding.
        }
      }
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
    int[][] numeric = {{3, 6}, {4, 12}, {7, 10}, {11, 6}, {12, 6}, {13, 4}, {14, 4}, {49, 3}, {70, 3}, {90, 42}};
    for (int[] element : numeric) {
      guide.put(element[0], FieldParseInfo.getInstance(IsoType.NUMERIC, element[1], characters, false));
    }
    for (int[] element : new int[][] {{37, 12}, {38, 6}, {41, 8}, {42, 15}}) {
      guide.put(element[0], FieldParseInfo.getInstance(IsoType.ALPHA, element[1], characters, false));
    }
    guide.put(2, FieldParseInfo.getInstance(bcd ? IsoType.LLBCDBIN : IsoType.LLVAR, 0, characters, false));
    guide.put(48, FieldParseInfo.getInstance(IsoType.LLLVAR, 0, characters, false));
    guide.values().forEach(element -> element.setForceStringDecoding(encoding.equals("ebcdic")));
    for (int type : new int[] {0x100, 0x220, 0x420, 0x421, 0x800}) {
      factory.setParseMap(type, guide);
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

  String decide(IsoMessage request) {
    if (request.getType() == 0x800) {
      return text(request, 70).equals("001") ? "00" : "30";
    }
    long amount = Long.parseLong(text(request, 4));
    if (request.getType() == 0x100) {
      String seen = String.join("|", text(request, 2), text(request, 14), text(request, 42).trim(), text(request, 48), text(request, 49));
      if (!seen.equals("4111111111111111|2812|M001|9203737|392")) {
        System.err.println("unexpected authorization: " + seen);
        return "30";
      }
      approved.put("0100" + text(request, 11) + text(request, 7) + "0".repeat(22), amount);
      return "00";
    }
    Long original = approved.get(text(request, 90));
    if (original == null) {
      return "25";
    }
    boolean refund = request.getType() == 0x220 && text(request, 3).equals("200000");
    return (refund ? amount <= original : amount == original) ? "00" : "05";
  }

  static String text(IsoMessage message, int element) {
    return message.getField(element).toString();
  }
}
