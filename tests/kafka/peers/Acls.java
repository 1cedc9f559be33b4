import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/** Grants rights. Arguments: the broker, the user, then "RESOURCE_TYPE PREFIX OPERATION..." for each resource. */
public final class Acls {
    private Acls() {}

    public static void main(String[] arguments) throws Exception {
        List<AclBinding> grants = new ArrayList<>();
        for (int i = 2; i < arguments.length; i++) {
            String[] words = arguments[i].split(" ");
            var resource = new ResourcePattern(ResourceType.valueOf(words[0]), words[1], PatternType.PREFIXED);
            for (int j = 2; j < words.length; j++) {
                var operation = AclOperation.valueOf(words[j]);
                var entry = new AccessControlEntry("User:" + arguments[1], "*", operation, AclPermissionType.ALLOW);
                grants.add(new AclBinding(resource, entry));
            }
        }
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
            admin.createAcls(grants).all().get();
        }
    }
}
