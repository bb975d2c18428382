/* Images whose labels are in a table. */
#include "base/counting.h"
#include "base/heap.h"
#include "tests/data/pictures.h"

static const ImageShape SHAPE = {1, 4, 4};
static const char *const NAMES[] = {"ant", "bee", "cow"};

/* In a pattern, $ stands for the sample's number plus 100, # for its label, @ for its class's name, and ~ for its
 * split.
 */
static char *expand(const char *pattern, int sample) {
    HeapText text;
    FILE *file = heap_text_open(&text);
    for (; *pattern; pattern++)
        if (*pattern == '$') fprintf(file, "%d", 100 + sample);
        else if (*pattern == '#') fprintf(file, "%d", sample_label(sample));
        else if (*pattern == '@') fputs(NAMES[sample_label(sample)], file);
        else if (*pattern == '~') fputs(sample < 6 ? "train" : sample < 9 ? "val" : "test", file);
        else fputc(*pattern, file);
    return heap_text_close(&text);
}

static void write_images(const char *pattern, int first, int count) {
    for (int n = first; n < first + count; n++) {
        char *path = expand(pattern, n);
        write_png(path, n, SHAPE, PNG_PLAIN);
        free(path);
    }
}

static void write_table(const char *path, const char *header, const char *pattern, int first, int count) {
    FILE *file = create_file(path);
    fputs(header, file);
    for (int n = first; n < first + count; n++) {
        char *row = expand(pattern, n);
        fputs(row, file);
        free(row);
    }
    fclose(file);
}

static void check_three_splits(const Dataset *dataset) {
    check_samples(&dataset->train, 0, 6);
    check_samples(&dataset->validation, 6, 3);
    check_samples(&dataset->test, 9, 3);
    CHECK_EQUAL(dataset->class_count, 3);
}

TEST(label_tables_give_the_same_in_every_form) {
    static const char *const forms[][2] = {
        {"image_id,label,split\n", "$.png,#,~\n"},
        {"id,breed,set\n", "$,@,~\n"},
        {"\xef\xbb\xbfMy photos;;\r\n\r\nSplit;Class;File name\r\n", "~;\"@\";images\\$.png\r\n"},
        {"", "/home/someone/set/images/$.png\t@\t~\n"},
        {",path,class_id,class_name,width,split\n", "$0,./images/$.jpg,#,@,28,~\n"},
        {"photo,kind,part\n", "$,#.0,~\n"},
        {"", "{\"file_name\": \"images/$.png\", \"box\": {\"x\": 1}, \"label\": #, \"split\": \"~\"}\n"},
    };
    write_images("set/images/$.png", 0, 12);
    for (int i = 0; i < COUNT_OF(forms); i++) {
        printf("form %d\n", i);
        write_table("set/labels.csv", forms[i][0], forms[i][1], 0, 12);
        check_three_splits(open_set("set", SHAPE));
        check_three_splits(open_set("set/labels.csv", SHAPE));
        check_three_splits(open_request((DataRequest){.path = "set/", .shape = SHAPE, .labels = "set/labels.csv"}));
    }
}

TEST(a_competition_has_a_table_for_training_and_unlabelled_test_images) {
    write_images("set/train_images/$.png", 0, 9);
    write_images("set/test_images/$.png", 0, 3);
    write_table("set/train.csv", "id_code,diagnosis,site\n", "$,#,x#\n", 0, 9);
    write_table("set/test.csv", "id_code,site\n", "$,x#\n", 0, 3);
    write_table("set/sample_submission.csv", "id_code,diagnosis\n", "$,0\n", 0, 3);
    const Dataset *dataset = open_set("set", SHAPE);
    CHECK(dataset->train.count == 6 && dataset->test.count == 3 && dataset->class_count == 3);
    check_note(dataset, "set/test.csv has no labels");
    check_note(dataset, "ignored 3 images without a label, such as set/test_images/");
    remove("set/train_images/101.png");
    check_refused("set", SHAPE, "set/train.csv:3: the image '101' is missing");
    CHECK_EQUAL(open_request((DataRequest){.path = "set", .shape = SHAPE, .skip_bad_images = true})->skipped, 1);
}

TEST(each_split_may_have_a_table_in_its_own_folder) {
    write_images("set/data/~/$.png", 0, 12);
    write_table("set/data/train/metadata.csv", "file_name,label\n", "$.png,@\n", 0, 6);
    write_table("set/data/val/metadata.jsonl", "", "{\"file_name\":\"$.png\",\"label\":\"@\"}\n", 6, 3);
    write_table("set/data/test/metadata.csv", "file_name,label\n", "$.png,@\n", 9, 3);
    check_three_splits(open_set("set", SHAPE));
}

TEST(a_list_labels_the_validation_images_of_class_folders) {
    static const char *const lists[][3] = {
        {"set/data/val/val_annotations.txt", "", "val_$.png\tn0000000#\t0\t0\t3\t#\n"},
        {"set/LOC_val_solution.csv", "ImageId,PredictionString\n", "val_$,n0000000# 1 2 3 $\n"},
        {"set/data/val.txt", "", "val_$.png #\n"},
        {"set/validation_synset_labels.txt", "", "n0000000#\n"}};
    write_images("set/data/train/n0000000#/images/$.png", 0, 3);
    write_images("set/data/val/images/val_$.png", 3, 6);
    write_images("set/data/test/images/test_$.png", 9, 2);
    for (int i = 0; i < COUNT_OF(lists); i++) {
        write_table(lists[i][0], lists[i][1], lists[i][2], 3, 6);
        check_samples(&open_set("set", SHAPE)->train, 0, 3);
        check_samples(&open_set("set", SHAPE)->test, 3, 6);
        remove(lists[i][0]);
    }
    create_text("set/data/val.txt", "val_103.png n00000000\nval_104.png n00000007\n");
    check_refused("set", SHAPE, "val.txt:2: the training split has no class 'n00000007'");
}

TEST(a_table_decides_where_folders_are_only_parts_of_a_download) {
    write_images("set/images_part_1/$.png", 0, 5);
    write_images("set/images_part_2/$.png", 5, 7);
    write_table("set/metadata.csv", "lesion_id,image_id,dx,dx_type,age,split\n", "L$,$,@,histo,40,~\n", 0, 12);
    check_three_splits(open_set("set", SHAPE));
}

TEST(a_table_beside_class_folders_agrees_with_them_or_is_named) {
    write_images("set/@/$.png", 0, 12);
    write_table("set/index.csv", "file,label,split\n", "@/$.png,#,~\n", 0, 12);
    const Dataset *dataset = open_set("set", SHAPE);
    CHECK(dataset->train.count == 6 && dataset->validation.count == 3 && strcmp(dataset->class_names[1], "bee") == 0);
    write_table("set/index.csv", "file,width,camera\n", "$.png,$,~x\n", 0, 12);
    CHECK_EQUAL(open_set("set", SHAPE)->class_count, 3);

    write_table("set/index.csv", "file,label\n", "$.png,~ing\n", 0, 9);
    check_refused("set", SHAPE,
                  "set/index.csv:3: its labels do not match the class folders; add --labels set/index.csv");
    CHECK_EQUAL(open_request((DataRequest){.path = "set", .shape = SHAPE, .labels = "set/index.csv"})->class_count, 2);
    CHECK_EQUAL(open_request((DataRequest){.path = "set", .shape = SHAPE, .labels = "none"})->class_count, 3);
}

TEST(lists_of_names_give_class_folders_their_splits) {
    write_images("set/images/@/$.png", 0, 12);
    write_table("set/meta/train.txt", "", "@/$\n", 0, 9);
    write_table("set/meta/test.txt", "", "@/$\n", 9, 3);
    check_samples(&open_set("set", SHAPE)->test, 9, 3);
}

TEST(labels_may_be_a_json_list_or_object) {
    write_images("set/part_1/$.png", 0, 2);
    write_images("set/part_2/$.png", 2, 1);
    create_text("set/labels.xlsx", "PK");
    check_refused("set", SHAPE, "if set/labels.xlsx has the labels, save them as CSV");
    create_text("set/labels.json", "{\"100.png\": 0,\n \"101.png\": 1, \"102.png\": 2}");
    check_samples(&open_set("set", SHAPE)->train, 0, 3);
    create_text("set/labels.json", "[{\"id\": 100, \"y\": 0},\n{\"id\": 101, \"y\": 1}, {\"y\": 2, \"id\": 102}]");
    check_samples(&open_set("set", SHAPE)->train, 0, 3);
}

TEST(numbers_in_a_label_table_are_classes_without_gaps) {
    write_images("set/$.png", 0, 3);
    create_text("set/labels.csv", "id,label\n100,10\n101,2\n102,1\n");
    const Dataset *dataset = open_set("set", SHAPE);
    CHECK(dataset->class_count == 3 && strcmp(dataset->class_names[2], "10") == 0 && dataset->train.labels[0] == 2);
}

TEST(label_table_faults_name_the_line) {
    static const char *const cases[][2] = {
        {"id,label\n99,a\n101,b\n102,a\n", "t.csv:2: the image '99' is missing"},
        {"99,a\n101,b\n102,a\n", "t.csv:1: the image '99' is missing"},
        {"id,label\n100,a\n101,\n102,b\n", "t.csv:3: the label is empty"},
        {"id,label\n100,a\n101,#N/A\n102,b\n", "t.csv:3: the label is '#N/A'"},
        {"id,label\n100,0.5\n101,1\n", "t.csv:2: the label is '0.5'"},
        {"id,label\n100,cat\n101,dog\n102,Cat\n", "t.csv:4: the label is 'Cat', but line 2 has 'cat'"},
#ifdef HAVE_UNICODE
        {"id,label\n100,caf\u00e9\n101,cafe\n102,cafe\u0301\n", "t.csv:4: the label is 'cafe\u0301', but line 2"},
        {"id,label\n100,ox\n101,\uff4f\uff58\n102,cat\n", "t.csv:3: the label is '\uff4f\uff58', but line 2 has 'ox'"},
#endif
        {"id,label\n100,a\n101,b\n100,b\n", "t.csv:4: set/100.png is labelled 'b', but 'a' at set/t.csv:2"},
        {"id,label\n100,a\n101,b,c\n", "t.csv:3: 3 cells, but the header has 2"},
        {"id,label\n100,a\n101,b\n102,a b\n", "t.csv:4: 'a b' looks like several classes; add --multi-label"},
        {"id,label,class\n100,a,x\n101,b,x\n", "t.csv:1: both 'label' and 'class' could be the label"},
        {"id,colour,size\n100,a,x\n101,b,x\n", "t.csv:1: cannot tell which column is the label"},
        {"id,label,split\n100,a,train\n101,b,train\n102,b,later\n", "t.csv:4: the split is 'later'"},
        {"id,label,split\n100,a,train\n101,b,train\n102,c,test\n", "t.csv:4: the training split has no class 'c'"},
        {"id,label,split\n100,a,train\n101,b,train\n100,a,test\n", "t.csv:4: set/100.png is listed for test"},
        {"id,label\n100,a\n101,\"b\n102,a\n", "t.csv:3: a quote is never closed"},
        {"{\"id\": 100, \"label\": 1}\n{\"id\": 101,\n", "t.csv:2: invalid JSON"},
    };
    write_images("set/$.png", 0, 3);
    DataRequest request = {.path = "set", .shape = SHAPE, .labels = "set/t.csv"};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        create_text("set/t.csv", cases[i][0]);
        check_request_refused(request, cases[i][1]);
    }
    create_text("set/t.csv", "id,colour,size\n100,a,x\n101,b,x\n");
    request.label_columns = "color";
    check_request_refused(request, "there is no column 'color'; did you mean 'colour'?");
    request.label_columns = "Colour";
    CHECK_EQUAL(open_request(request)->class_count, 2);
    write_images("set/a/7.png", 0, 1);
    write_images("set/b/7.png", 0, 1);
    create_text("set/t.csv", "id,colour\n100,red\n7,blue\n");
    check_request_refused(request, "t.csv:3: '7' could be set/a/7.png or set/b/7.png");
}

TEST(multi_label_tables_give_the_same_in_every_form) {
    static const char *const forms[] = {
        "id,tags,split\n100,ant bee,train\n101,cow,train\n102,,train\n103,cow ant,test\n",
        "id,labels,split\n100,ant|bee,train\n101,cow,train\n102,,train\n103,cow | ant,test\n",
        "id,labels,split\n100,\"['ant', 'bee']\",train\n101,['cow'],train\n102,[],train\n103,\"['ant', 'cow']\",test\n",
        "id,cow,ant,bee,split\n100,0,1,1,train\n101,1,0,0,train\n102,0,0,0,train\n103,1,1,0,test\n",
        "id,label,split\n100,ant,train\n100,bee,train\n101,cow,train\n102,,train\n103,cow,test\n103,ant,test\n",
        ("{\"id\":100,\"y\":[\"ant\",\"bee\"],\"set\":\"train\"}\n{\"id\":101,\"y\":[\"cow\"],\"set\":\"train\"}\n"
         "{\"id\":102,\"y\":[],\"set\":\"train\"}\n{\"id\":103,\"y\":[\"ant\",\"cow\"],\"set\":\"test\"}\n")};
    static const uint8_t wanted[4][3] = {{1, 1, 0}, {0, 0, 1}, {0, 0, 0}, {1, 0, 1}};
    write_images("set/$.png", 0, 4);
    for (int i = 0; i < COUNT_OF(forms); i++) {
        printf("form %d\n", i);
        create_text("set/labels.csv", forms[i]);
        const Dataset *dataset = open_request((DataRequest){.path = "set", .shape = SHAPE, .multi_label = true});
        CHECK(dataset->class_count == 3 && dataset->train.count == 3 && strcmp(dataset->class_names[2], "cow") == 0);
        for (int n = 0; n < 4; n++)
            CHECK(memcmp(dataset->label_sets + 3 * (n < 3 ? dataset->train.labels[n] : dataset->test.labels[0]),
                         wanted[n], 3) == 0);
        check_refused("set", SHAPE, "--multi-label");
    }
}
