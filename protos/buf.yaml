version: v2
lint:
  use: [STANDARD]
breaking:
  use: [FILE]
  # released.binpb has no file options, and these rules report their first addition as a change. The Java and C# values
  # equal protoc's defaults, so no generated name changes. Remove the exceptions when released.binpb is next rebuilt.
  except:
    - FILE_SAME_CSHARP_NAMESPACE
    - FILE_SAME_GO_PACKAGE
    - FILE_SAME_JAVA_OUTER_CLASSNAME
    - FILE_SAME_JAVA_PACKAGE
