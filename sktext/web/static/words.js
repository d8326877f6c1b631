// Every phrase of the page, in English and in Chinese.

const asked = new URLSearchParams(location.search).get("lang");
const wanted = [asked, ...navigator.languages].find((code) => /^(en|zh)/.test(code));
export const [language, otherLanguage] = wanted?.startsWith("zh")
  ? ["zh-Hans", "en"]
  : ["en", "zh-Hans"];

export const number = (n) => n.toLocaleString(language, { maximumFractionDigits: 1 });
export const percent = (share) => `${Math.round(100 * share)}%`;
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;

// Each phrase is [English, Chinese].
const phrases = {
  views: [
    {
      classes: "Classes",
      label: "Label",
      batch: "Confirm",
      review: "Review",
      progress: "Progress",
      export: "Export",
    },
    {
      classes: "类别",
      label: "标注",
      batch: "批量确认",
      review: "复查",
      progress: "进展",
      export: "导出",
    },
  ],
  otherLanguage: ["中文", "English"],
  labelledOf: [(n, all) => `${n} of ${all} labelled`, (n, all) => `已标注 ${n} / ${all}`],
  copiesCountOnce: ["Copies of a text count once.", "重复的文本只算一条。"],
  accuracyBetween: [(low, high) => `${low}–${high} right`, (low, high) => `准确率 ${low}–${high}`],
  learning: ["The model is learning in the background", "模型正在后台学习"],
  modelFailed: [
    "The model could not learn, but your labels are still saved.",
    "模型学习失败，但你的标注仍会保存。",
  ],
  failures: [
    {
      stopped:
        "sktext has stopped. All that you confirmed is saved. Run the same command again, and use the page that it opens.",
      disk: "Not saved: the disk is full, or the project cannot be written. Make room, and try again.",
      refused: "That could not be done.",
    },
    {
      stopped:
        "sktext 已停止运行。确认过的内容都已保存。请重新运行同一条命令，并使用新打开的页面。",
      disk: "未能保存：磁盘已满，或项目文件无法写入。请腾出空间后重试。",
      refused: "这一步未能完成。",
    },
  ],
  needsExtra: [
    (extra) => `This needs a part that is not installed: pip install ".[${extra}]"`,
    (extra) => `需要先安装一个组件：pip install ".[${extra}]"`,
  ],
  cancel: ["Cancel", "取消"],
  close: ["Close", "关闭"],
  save: ["Save", "保存"],
  undo: ["Undo", "撤销"],
  undone: ["Undone.", "已撤销。"],
  undoneRows: [(n) => `Undone for ${n} rows.`, (n) => `已撤销对 ${n} 条文本的操作。`],
  undoneRename: [
    (gone, back) => `Undone: “${gone}” is “${back}” again.`,
    (gone, back) => `已撤销：“${gone}”已改回“${back}”。`,
  ],
  undoneRemoval: [(name) => `Undone: “${name}” is back.`, (name) => `已撤销：“${name}”已恢复。`],
  undoneClass: [
    (name) => `Undone: “${name}” is no longer a class.`,
    (name) => `已撤销：类别“${name}”已移除。`,
  ],
  nothingToUndo: ["This tab has nothing to undo.", "本页面没有可撤销的操作。"],
  takenByAnotherTab: [
    (n) => `Another tab has just labelled ${count(n, "row")} of these. Its labels stand.`,
    (n) => `其中 ${n} 条刚在另一个页面标注过，已保留那边的结果。`,
  ],

  // Classes and groups
  noClasses: [
    (n) =>
      `Your file has ${n} rows, and no classes yet. Make some from the groups below, or start labelling and name them as you go.`,
    (n) =>
      `文件共有 ${n} 行，还没有类别。可以从下面的分组建立类别，也可以直接开始标注，边标边起名。`,
  ],
  startLabelling: ["Label rows", "开始标注"],
  addClass: ["Add a class", "添加类别"],
  editClass: ["Rename or describe", "重命名或描述"],
  name: ["Name of the class", "类别名称"],
  description: ["Description (optional)", "描述（可不填）"],
  descriptionWhy: [
    "Say in plain words what belongs here. The model reads it too.",
    "用平常的话说明哪些文本属于这一类，模型也会参考。",
  ],
  nameTaken: [
    "Another class has this name. To join the two, use Merge.",
    "已有同名类别。要合为一类，请用“合并”。",
  ],
  edit: ["Edit", "编辑"],
  rowsOrSplit: ["Rows / split", "查看 / 拆分"],
  merge: ["Merge", "合并"],
  mergeInto: [(name) => `Merge “${name}” into…`, (name) => `把“${name}”并入……`],
  delete: ["Delete", "删除"],
  deleteTitle: [(name) => `Delete “${name}”?`, (name) => `删除“${name}”？`],
  deleteWhy: [
    (n) => `${count(n, "row")} will lose this label. You can undo it.`,
    (n) => `${number(n)} 条文本将失去这个标签。此操作可以撤销。`,
  ],
  added: [(name) => `Added “${name}”.`, (name) => `已添加“${name}”。`],
  saved: [(name) => `Saved “${name}”.`, (name) => `已保存“${name}”。`],
  merged: [
    (name, into) => `Merged “${name}” into “${into}”.`,
    (name, into) => `已把“${name}”并入“${into}”。`,
  ],
  deleted: [(name) => `Deleted “${name}”.`, (name) => `已删除“${name}”。`],
  nLabels: [(n) => count(n, "label"), (n) => `${number(n)} 条标注`],
  groups: ["Groups of like texts", "相似文本的分组"],
  nGroups: [(n) => `${count(n, "group")} of like texts`, (n) => `找到 ${n} 组相似文本`],
  groupsWhy: [
    "A group is only a suggestion. No row gets a label until you confirm it.",
    "分组只是建议。未经你确认，任何文本都不会被标注。",
  ],
  findingGroups: [
    "Reading the texts and finding groups. You can start labelling meanwhile.",
    "正在阅读文本并分组，你可以先开始标注。",
  ],
  fewerGroups: ["Fewer groups", "分得粗一些"],
  moreGroups: ["More groups", "分得细一些"],
  makeClass: ["Make a class", "建为类别"],
  nameThenRows: [
    "Enter goes from the name to the rows. Nothing is saved until you confirm them.",
    "输入名称后按 Enter 转到下方文本。确认这些文本后才会保存。",
  ],
  addToClass: ["Confirm more rows", "确认更多文本"],

  // The encoder
  offerTitle: ["Get better guesses from fewer labels", "用更少的标注，得到更准的猜测"],
  offerWhy: [
    "An encoder knows what words mean, so groups and guesses improve. It runs on this computer, and your texts stay here.",
    "编码器理解词义，能改善分组和猜测。它在本机运行，文本不会离开这台电脑。",
  ],
  downloadEncoder: [(mb) => `Download it (${mb} MB)`, (mb) => `下载编码器（${mb} MB）`],
  useEncoder: [(mb) => `Use it (${mb} MB, already here)`, (mb) => `启用（${mb} MB，已下载）`],
  loadingEncoder: [
    "Getting the encoder. You can keep working.",
    "正在获取编码器，你可以继续工作。",
  ],
  encoding: [
    "The encoder is reading your texts. You can keep working.",
    "编码器正在阅读文本，你可以继续工作。",
  ],
  encoderFailed: ["The encoder could not be loaded.", "编码器加载失败。"],

  // Labelling
  findOrAdd: ["Type to find or add a class", "输入文字，查找或新建类别"],
  findClass: ["Type to find a class", "输入文字，查找类别"],
  newClassNamed: [(name) => `＋ New class “${name}”`, (name) => `＋ 新建类别“${name}”`],
  none: ["None of these", "都不是"],
  skip: ["Skip", "跳过"],
  skipped: ["Skipped", "已跳过"],
  several: ["Several labels a row", "一条文本多个标签"],
  confirmTicked: ["Save these labels", "保存所选标签"],
  firstClassHint: [
    "What is this text about? Type a name for its class, and press Enter.",
    "这条文本讲的是什么？输入一个类别名称，然后按回车。",
  ],
  keysHint: [
    "Press a class's digit, or type its name. Each answer is saved at once.",
    "按数字键选择类别，或输入类别名称。每次标注都会立即保存。",
  ],
  guessHint: [
    "Press a class's digit, or Enter for the best guess. Each answer is saved at once.",
    "按数字键选择类别，或按回车采用最可能的猜测。每次标注都会立即保存。",
  ],
  severalHint: [
    "Tick every class that fits, by its digit or its name, and then press Enter.",
    "用数字键或名称勾选所有合适的类别，然后按回车。",
  ],
  labelledNow: ["Now labelled:", "当前标签："],
  open: ["Open", "打开"],
  testRow: ["Test row", "测试行"],
  testRowWhy: [
    "Drawn at random and shown with no guess, to measure the model.",
    "随机抽取，不显示猜测，用来衡量模型。",
  ],
  markedWords: ["Marked words", "高亮的词"],
  speakFor: [(name) => ` point to “${name}”.`, (name) => `让模型倾向于“${name}”。`],
  allDone: ["There is nothing left to ask.", "没有需要标注的文本了。"],
  noMoreTest: ["Every test row has been asked.", "测试行已全部问完。"],

  // Many rows
  batchTitle: ["Confirm a screenful at once", "一次确认一屏"],
  batchWhy: [
    "These unlabelled rows are the most like the class. Read them, untick any that don't belong, and confirm.",
    "下面是最像这个类别的未标注文本。读一遍，取消勾选不属于它的，再确认。",
  ],
  areThese: ["Class: ", "类别："],
  anotherClass: ["Choose another class", "换一个类别"],
  needsClass: [
    "Make a class first, and label a row or two with it.",
    "请先建立一个类别，并标注一两条文本。",
  ],
  noLikeRows: ["No more unlabelled rows look like this.", "没有更多相似的未标注文本了。"],
  untickHint: [
    "Click a row, or press its digit, to untick it.",
    "点击文本或按对应数字键，可取消勾选。",
  ],
  onlyThisLabel: [" The rest get only this label.", "其余文本将只得到这一个标签。"],
  otherRows: ["Show others", "换一批"],
  confirmRows: [(n) => `Confirm ${count(n, "row")}`, (n) => `确认 ${n} 条`],
  labelledAs: [
    (n, name) => `Labelled ${count(n, "row")} as “${name}”.`,
    (n, name) => `已将 ${n} 条标为“${name}”。`,
  ],
  reviewTitle: ["Review and search", "复查与搜索"],
  search: ["Search the texts", "搜索文本"],
  suspects: ["Labels that look wrong", "可能标错的文本"],
  suspectsWhy: [
    "A model that had not seen these labels chose another. You are often the one who is right.",
    "没见过这些标签的模型给出了不同的答案。很多时候，对的仍然是你。",
  ],
  checking: ["Checking each label against the others…", "正在逐条核对标注……"],
  noSuspects: ["No label looks wrong so far.", "目前没有发现可疑的标注。"],
  allRows: ["All rows", "全部文本"],
  skippedRows: ["Skipped rows", "跳过的文本"],
  noRows: ["No rows were found.", "没有找到文本。"],
  keep: [(name) => `Keep “${name}”`, (name) => `保留“${name}”`],
  changeTo: [(name) => `Change to “${name}”`, (name) => `改为“${name}”`],
  labelTicked: ["Label the ticked rows…", "标注勾选的文本……"],
  moveOrSplit: ["Move or split off the ticked rows…", "移动或拆分勾选的文本……"],
  moveTitle: ["Choose a class, or type a new name", "选择类别，或输入新名称"],
  showing: [
    (n, all) => (n < all ? `${n} of ${count(all, "row")}` : count(n, "row")),
    (n, all) => (n < all ? `共 ${number(all)} 条，显示 ${n} 条` : `共 ${n} 条`),
  ],
  showMore: ["Show more", "显示更多"],

  // Progress
  progressTitle: ["How good is the model?", "模型有多准？"],
  noScore: [
    "It takes two classes and ten test rows to tell. They come up as you label.",
    "至少需要两个类别和十条测试行才能判断。标注过程中会陆续出现测试行。",
  ],
  interval: [
    (low, high, n) =>
      `right on ${count(n, "test row")}. On texts like yours, it is between ${low} and ${high} (95% interval).`,
    (low, high, n) =>
      `这是在 ${n} 条测试行上的准确率。在同类文本上，准确率在 ${low} 到 ${high} 之间（95% 置信区间）。`,
  ],
  testRowsWhy: [
    "Test rows are drawn at random, and the model never learns from them.",
    "测试行是随机抽取的，模型不会学习它们的标签。",
  ],
  exactMatch: [
    " A row counts as right only if all its labels are.",
    "一条文本的所有标签都对，才算答对。",
  ],
  verdicts: [
    {
      test: "The interval is still wide. More test rows will narrow it.",
      label: "More labels are likely to help.",
      stop: "The curve has levelled off: the latest half of your labels added little. If this is good enough, you can export.",
    },
    {
      test: "区间还比较宽，多标一些测试行可以缩小它。",
      label: "继续标注很可能还有提升。",
      stop: "曲线已趋平缓：后一半标注带来的提升很小。如果准确率够用，就可以导出了。",
    },
  ],
  keepLabelling: ["Keep labelling", "继续标注"],
  labelTestRows: ["Label only test rows", "只标测试行"],
  curve: ["Accuracy as the labels grew", "准确率随标注数量的变化"],
  noCurve: ["The curve appears once there are more labels.", "标注再多一些，就会显示曲线。"],
  labelsLearnt: ["Labels learnt from", "用于学习的标注数"],
  weak: ["Weak classes", "薄弱的类别"],
  noWeak: ["The model got every test row right.", "模型答对了所有测试行。"],
  weakColumns: [
    ["Class", "Test rows right", "Labels", "Most often taken for"],
    ["类别", "测试行答对", "标注数", "最常被误认为"],
  ],
  outOf: [(n, all) => `${n} of ${all}`, (n, all) => `${n} / ${all}`],

  // Export
  exportTitle: ["Take it away", "带走成果"],
  tableTitle: ["Your table, with every row labelled", "每一行都带标签的表格"],
  tableWhy: [
    "The column labelled_by says whether a label is a person's, the file's own or the model's.",
    "labelled_by 列注明标签的来源：人工（person）、原文件（file）或模型（model）。",
  ],
  tableAccuracy: [
    (low, high) =>
      `The model gets ${low} to ${high} of such texts right, so its counts are estimates.`,
    (low, high) => `模型在这类文本上的准确率为 ${low} 到 ${high}，因此它的计数只是估计。`,
  ],
  tableUnscored: [
    "There are too few test rows to say how often the model is right.",
    "测试行太少，还无法判断模型的准确率。",
  ],
  needsLabels: [
    "Label rows of at least two classes, and the model will do the rest.",
    "请至少标注两个类别的文本，其余的交给模型。",
  ],
  labellingAll: ["The model is labelling the other rows…", "模型正在标注其余文本……"],
  formats: [
    { xlsx: "Download for Excel", csv: "Download as CSV" },
    { xlsx: "下载 Excel 表格", csv: "下载 CSV" },
  ],
  saveCounts: ["Download the counts", "下载计数表"],
  saveChart: ["Download the chart", "下载图表"],
  counts: ["Rows in each class", "各类别的行数"],
  sources: [
    { person: "By you", file: "In the file", model: "By the model" },
    { person: "人工标注", file: "文件原有", model: "模型标注" },
  ],
  modelTitle: ["A model for new texts", "用于新文本的模型"],
  modelWhy: [
    "This tries several kinds of model on your labels, and also makes a small copy of the best for use in other programs.",
    "用你的标注尝试多种模型，并把最好的做成一个小模型，供其他程序使用。",
  ],
  train: ["Train the model", "训练模型"],
  searchFor: ["Tune for up to", "调优时间最多"],
  minutes: [(n) => count(n, "minute"), (n) => `${n} 分钟`],
  stages: [
    {
      tuning: "Step 1 of 3: finding the best model.",
      distilling: "Step 2 of 3: making a small copy.",
      exporting: "Step 3 of 3: exporting and checking it.",
    },
    {
      tuning: "第 1 步（共 3 步）：寻找最好的模型。",
      distilling: "第 2 步（共 3 步）：制作小模型。",
      exporting: "第 3 步（共 3 步）：导出并检查。",
    },
  ],
  elapsed: [(seconds) => `${clock(seconds)} so far.`, (seconds) => `已用时 ${clock(seconds)}。`],
  trainingFailed: ["Training failed.", "训练失败。"],
  trainingCancelled: [
    "Training was cancelled. Your labels are untouched.",
    "训练已取消，你的标注不受影响。",
  ],
  savedIn: ["The model is ready, in this folder:", "模型已保存到这个文件夹："],
  tunedModel: [(mb) => `is the tuned model (${mb} MB).`, (mb) => `是调优后的模型（${mb} MB）。`],
  exportedModel: [
    (mb) => `is its small copy in ONNX (${mb} MB), with instructions.`,
    (mb) => `是 ONNX 格式的小模型（${mb} MB），内附使用说明。`,
  ],
  scored: [
    (share, n) => ` It gets ${share} of ${count(n, "test row")} right.`,
    (share, n) => `在 ${n} 条测试行上的准确率为 ${share}。`,
  ],
};

const column = language === "en" ? 0 : 1;
export const t = Object.fromEntries(
  Object.entries(phrases).map(([name, both]) => [name, both[column]]),
);
